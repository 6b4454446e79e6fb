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
    from firmware_sim.demo.run import DemoResult
    from firmware_sim.fit.run import FitResult

DEMO_ENTRIES_PER_KIND = 4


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


def _described(entry: "Entry", *, with_id: bool) -> Text:
    product = entry.product
    what = f"{product.name} {product.power_kw:g} kW" if product.power_kw else product.name
    notes = [what, f"+{entry.range_gained_km:.0f} km", f"{entry.age_s:.0f} s old"]
    notes += [entry.station_id] * with_id + ["uses the reserve"] * entry.uses_reserve
    return Text.assemble(entry.station, (f"\n{', '.join(notes)}", "dim"))


def _entries(title: str, entries: Sequence["Entry"], per_kind: int, *, with_ids: bool) -> Table:
    minutes = ("Drive\nmin", "Wait\nmin", "Stop\nmin")
    money = ("Energy\ncost", "Fees\ncost", "Time\ncost", "Total\ncost", "Per\n100 km")
    table = plain_table(title, "#", "Station", *minutes, *money, text_columns=2)
    shown: Counter[str] = Counter()
    for rank, entry in enumerate(entries, 1):
        shown[entry.kind] += 1
        if shown[entry.kind] > per_kind:
            continue
        costs = entry.costs
        time_cost = costs.driving + costs.waiting + costs.service
        table.add_row(
            str(rank),
            _described(entry, with_id=with_ids),
            *(f"{each:.0f}" for each in (entry.drive_min, entry.wait_min, entry.service_min)),
            *(
                f"{each:.2f}"
                for each in (costs.energy, costs.fees + costs.parking, time_cost, costs.total)
            ),
            Text(f"{100 * entry.cost_per_km:.2f}", "bold"),
        )
    return table


def ranked_view(ranked: "RankedList", per_kind: int) -> Iterator[RenderableType]:
    if ranked.ranked:
        yield _entries("Cheapest first", ranked.ranked, per_kind, with_ids=True)
    else:
        yield Text("No station to recommend.")
    if ranked.excluded:
        yield Text(f"Left out: {counts_in_words(ranked.excluded)}.")
    if not ranked.live:
        yield Text("Not every zone could be reached: see each offer's age.", "yellow")


def _batteries(result: "DemoResult") -> Table:
    title = "Batteries, and their life left with its 80 % interval"
    table = plain_table(title, "Car", "Health", "Truly", "Kilometres", "Months", "Epsilon")
    for each in result.batteries:
        report = each.report
        table.add_row(
            each.car,
            report.state if report.soh is None else f"{report.soh:.1%}",
            f"{each.true_soh:.1%}",
            *(life_in_words(life) if life else "-" for life in (report.rul_km, report.rul_months)),
            f"{report.training.epsilon_spent if report.training else 0:.1f}",
        )
    return table


def demo_view(result: "DemoResult") -> Iterator[RenderableType]:
    for when, entries in (("before", result.ranked_before), ("after", result.ranked)):
        title = f"A hybrid's best chargers and pumps, {when} learning"
        yield _entries(title, entries, DEMO_ENTRIES_PER_KIND, with_ids=False)
    if result.excluded:
        yield Text(f"Left out: {counts_in_words(result.excluded)}.\n")

    rounds = plain_table("Rounds", "Round", "Cars in cohort", "Visits matched", "Battery model")
    for each in result.round_summaries:
        rounds.add_row(
            str(each.round + 1),
            str(each.cohort_size),
            str(each.visits_matched),
            each.battery_verdict or "needs the train extra",
        )
    yield rounds
    if (accuracy := result.charging_time_error_min) is None:
        yield Text("The fleet has too few charges to score the model on.\n")
    else:
        title = f"Mean error in charging time, on {accuracy.visits:,} later visits"
        errors = plain_table(title, "Minutes off", "By itself", "With each car's own habit")
        for name, *minutes in (
            ("Nameplate power", accuracy.nameplate),
            ("The private model", accuracy.private_without_habit, accuracy.private),
            ("The same model on pooled data", accuracy.pooled_without_habit, accuracy.pooled),
        ):
            errors.add_row(name, *(f"{each:.1f}" for each in minutes))
        yield errors

    yield _batteries(result)
    spent = result.privacy
    yield Text(
        f"Privacy: {result.key_bits}-bit Paillier; epsilon {spent.epsilon_per_visit:.1f} for each "
        f"visit at delta {spent.delta:g}, and {spent.epsilon_all_visits:.0f} for all "
        f"{spent.visits_used} of this car's visits at once."
    )
    yield Text(
        f"Ledger: {result.height} blocks after genesis, up to {result.head[:16]}, held by "
        f"{len(result.ledgers)} cloudlets. To check one:\n"
        f"cloudletchain ledger verify {result.ledgers[0]}"
    )
    yield from map(Text, result.provenance)
    if result.skipped:
        yield Text(f"Rows skipped: {counts_in_words(result.skipped)}.")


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
