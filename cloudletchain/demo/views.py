"""The demo in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from cloudletchain.demo import tables
from cloudletchain.reports.markup import Table
from cloudletchain.views import entries_table, plain_table
from firmware_sim.demo.run import DemoResult


def _shown(table: Table) -> RenderableType:
    shown = plain_table(table.title, *table.headers)
    for row in table.rows:
        shown.add_row(*row)
    return shown


def demo_view(result: DemoResult) -> Iterator[RenderableType]:
    for when, entries in (("before", result.ranked_before), ("after", result.ranked)):
        title = f"A hybrid's best chargers and pumps, {when} learning"
        yield entries_table(title, entries, tables.ENTRIES_PER_KIND, with_ids=False)
    yield from (Text(f"{each}\n") for each in tables.left_out(result))
    yield _shown(tables.rounds(result))
    if (accuracy := result.charging_time_error_min) is None:
        yield Text(f"{tables.NOT_SCORED}\n")
    else:
        yield _shown(tables.errors(accuracy))
    yield _shown(tables.batteries(result))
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
    yield from map(Text, tables.provenance(result))
    if (pages := result.pages) is not None:
        yield Text("\nThe town goes on until Ctrl-C.")
        yield Text(f"Driver's page:   {pages.driver}\nOperator's page: {pages.operator}", "bold")
