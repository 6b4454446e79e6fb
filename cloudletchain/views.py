"""Results as people read them. Names come from files and messages, so they go in as plain text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from agent.vehicle.ranking import Entry, RankedList
    from common.battery.life import Life
    from firmware_sim.fit.run import FitResult


def plain_table(title: str, *headers: str, text_columns: int = 1) -> Table:
    columns = [
        Column(header) if index < text_columns else Column(header, justify="right", no_wrap=True)
        for index, header in enumerate(headers)
    ]
    return Table(
        *columns, title=Text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD, padding=0
    )


def counts_in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(counts).most_common())


def life_in_words(life: "Life") -> str:
    """To two digits, as no more are known."""
    low, median, high = (
        f"{float(f'{each:.2g}'):,.0f}" for each in (life.low, life.median, life.high)
    )
    return f"{median} ({low} to {high})"


def purchase_in_words(entry: "Entry") -> str:
    product = entry.product
    what = f"{product.name} {product.power_kw:g} kW" if product.power_kw else product.name
    return f"{what}, +{entry.range_gained_km:.0f} km"


def best_of_each_kind(entries: Sequence["Entry"], per_kind: int) -> dict[int, "Entry"]:
    """By rank."""
    seen, best = Counter[str](), {}
    for rank, entry in enumerate(entries, 1):
        seen[entry.kind] += 1
        if seen[entry.kind] <= per_kind:
            best[rank] = entry
    return best


def parts_of(entry: "Entry") -> dict[str, str]:
    """By heading."""
    costs = entry.costs
    return {
        "Drive\nmin": f"{entry.drive_min:.0f}",
        "Wait\nmin": f"{entry.wait_min:.0f}",
        "Stop\nmin": f"{entry.service_min:.0f}",
        "Energy\ncost": f"{costs.energy:.2f}",
        "Fees\ncost": f"{costs.fees + costs.parking:.2f}",
        "Time\ncost": f"{costs.driving + costs.waiting + costs.service:.2f}",
        "Total\ncost": f"{costs.total:.2f}",
        "Per\n100 km": f"{100 * entry.cost_per_km:.2f}",
    }


def _described(entry: "Entry", *, with_id: bool) -> Text:
    notes = [purchase_in_words(entry), f"{entry.age_s:.0f} s old"]
    notes += [entry.station_id] * with_id + ["uses the reserve"] * entry.uses_reserve
    return Text.assemble(entry.station, (f"\n{', '.join(notes)}", "dim"))


def entries_table(
    title: str, entries: Sequence["Entry"], per_kind: int, *, with_ids: bool
) -> Table:
    headers = parts_of(entries[0]) if entries else ()
    table = plain_table(title, "#", "Station", *headers, text_columns=2)
    for rank, entry in best_of_each_kind(entries, per_kind).items():
        *parts, per_100_km = parts_of(entry).values()
        table.add_row(
            str(rank), _described(entry, with_id=with_ids), *parts, Text(per_100_km, "bold")
        )
    return table


def ranked_view(ranked: "RankedList", per_kind: int) -> Iterator[RenderableType]:
    if ranked.ranked:
        yield entries_table("Cheapest first", ranked.ranked, per_kind, with_ids=True)
    else:
        yield Text("No station to recommend.")
    if ranked.excluded:
        yield Text(f"Left out: {counts_in_words(ranked.excluded)}.")
    if not ranked.live:
        yield Text("Not every zone could be reached: see each offer's age.", "yellow")


def fit_view(result: "FitResult") -> Iterator[RenderableType]:
    table = plain_table(
        f"Weights from {result.records:,} records", "Party", "Column", "Weight", text_columns=2
    )
    for party, weights in result.weights.items():
        for column, weight in weights.items():
            table.add_row(
                party, Text(column if column.isprintable() else ascii(column)), f"{weight:.6f}"
            )
    yield table
    yield Text(f"Epsilon {result.epsilon:.3g} for each record, at delta {result.delta:g}.")
