"""The paper's experiments in the terminal. The page has the method and the intervals."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from cloudletchain.paper import tables
from cloudletchain.paper.result import PaperResult
from cloudletchain.views import plain_table


def paper_view(result: PaperResult) -> Iterator[RenderableType]:
    for title, headers, rows, _ in (
        tables.measured_table_2(result, with_intervals=False),
        tables.printed_table_2(),
        tables.waits(result, with_intervals=False),
        tables.run_times(result.timings),
        tables.latencies(result.timings),
        tables.block_times(result.timings),
        tables.headline(result),
    ):
        # On two lines, to fit 80 columns.
        table = plain_table(title, *("\n".join(each.rsplit(" ", 1)) for each in headers))
        for row in rows:
            table.add_row(*row)
        yield table
    if result.quick:
        yield Text(tables.QUICK_WARNING, "yellow")
    yield Text(
        "The town and the link delays are assumed, so no figure is like for like with the paper's. "
        f"The method and its limits: {result.report}"
    )
