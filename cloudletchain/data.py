"""`data inspect`: what the readers make of a file, before any command relies on it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options

if TYPE_CHECKING:
    from common.files.inspection import Inspection

data = typer.Typer(name="data", help="Check input files.", no_args_is_help=True)


@data.command()
def inspect(
    file: Annotated[
        Path, typer.Argument(help="Visits, stations, a fit table, a fleet list or a battery log.")
    ],
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what is understood of a file, and which rows are skipped and why."""
    from common.files.inspection import inspect_file
    from common.files.table import plain_text

    found = inspect_file(file, date_order, timezone)
    if as_json:
        options.print_json(found)
        return
    for label, text in _lines(found):
        # Headings come from the file, and could hold a terminal's escape codes.
        print(f"{label:<12}{plain_text(text)}")


def _lines(found: "Inspection") -> Iterator[tuple[str, str]]:
    yield "Kind", found.kind.replace("_", " ")
    if found.layout:
        yield "Layout", found.layout
    for name, heading in (found.columns or {}).items():
        unit = (found.units or {}).get(name)
        yield "Column", f"{name}: {heading}" + (f", in {unit}" if unit else "")
    if found.features:
        yield "Features", ", ".join(found.features)
    if found.date_order:
        yield "Dates", f"{found.date_order}, {found.timezone}"
        yield "Starts", f"{found.first} to {found.last}"
        yield "Energy", f"{found.energy_kwh:,.1f} kWh"
    for name in ("points", "users", "sites", "cycles", "rows", "kept"):
        if (count := getattr(found, name)) is not None:
            yield name.capitalize(), f"{count:,}"
    for label, counts in (("Skipped", found.skipped), ("Note", found.notes)):
        yield from ((label, f"{count:,}: {reason}") for reason, count in counts.items())
