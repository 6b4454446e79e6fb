"""Prints results as Markdown tables."""

from collections.abc import Iterable, Sequence


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    lines = [headers, ["---"] * len(headers)]
    lines += [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = (f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    print(f"\n{title}\n", *table, sep="\n", flush=True)
