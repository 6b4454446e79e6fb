"""The demo's report."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from agent.vehicle.ranking import Entry
from cloudlet.chain.descriptions import describe_block
from cloudlet.chain.store import read_ledger
from cloudletchain.demo import plots, tables
from cloudletchain.reports.markup import Html, Table, bullets, element, joined, page, table
from cloudletchain.reports.plots import image
from cloudletchain.views import best_of_each_kind, parts_of, purchase_in_words
from firmware_sim.demo.run import DemoResult
from firmware_sim.scenario import Scenario

TEMPLATE = Path(__file__).with_name("page.html")
MOST_BLOCKS = 20


def _ranked(title: str, entries: Sequence[Entry], before: Sequence[Entry] = ()) -> Html:
    earlier = {entry.station_id: (rank, entry) for rank, entry in enumerate(before, 1)}

    def beside(figure: object, former: object) -> str:
        return str(figure) if former == figure else f"{figure}\nwas {former}"

    rows = []
    for rank, entry in best_of_each_kind(entries, tables.ENTRIES_PER_KIND).items():
        former_rank, former = earlier.get(entry.station_id, (rank, entry))
        parts = map(beside, parts_of(entry).values(), parts_of(former).values())
        station = f"{entry.station}\n{purchase_in_words(entry)}"
        rows.append((beside(rank, former_rank), station, *parts))
    headers = parts_of(entries[0]) if entries else ()
    return table(Table(title, ("Rank", "Station", *headers), rows, text_columns=2))


def _blocks(result: DemoResult) -> Html:
    first = max(0, result.height + 1 - MOST_BLOCKS)
    with read_ledger(Path(result.ledgers[0])) as store:
        blocks = [describe_block(store[height]) for height in range(first, result.height + 1)]
    rows = [
        (
            str(block.height),
            "; ".join(f"{each.type}: {each.summary}" for each in block.transactions),
            f"{datetime.fromtimestamp(block.time, UTC):%d %b %H:%M}" if block.height else "",
            element("code", block.hash[:12]),
            block.miner,
            str(len(block.signers) or ""),
        )
        for block in blocks
    ]
    headers = ("Block", "Transactions", "Time, UTC", "Hash", "Miner", "Signers")
    return table(Table("The latest blocks" if first else "", headers, rows, text_columns=2))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _figures(result: DemoResult) -> Html:
    visits = sum(each.visits_matched for each in result.round_summaries)
    rounds = _counted(result.rounds, "round")
    figures = [
        (_counted(visits, "visit"), f"learned from under encryption, in {rounds}"),
        (f"ε = {result.privacy.epsilon_per_visit:.1f}", "of differential privacy, for each visit"),
        (_counted(result.height, "block"), f"final on {_counted(len(result.ledgers), 'cloudlet')}"),
    ]
    if (error := result.charging_time_error_min) is not None:
        change = f"{error.nameplate:.1f} → {error.private:.1f}"
        figures.insert(0, (change, "minutes off in charging time, before and after learning"))
    return joined(element("p", element("b", figure), words) for figure, words in figures)


def page_of(result: DemoResult, scenario: Scenario) -> str:
    car, spent, accuracy = result.reading, result.privacy, result.charging_time_error_min
    numbered = best_of_each_kind(result.ranked, tables.ENTRIES_PER_KIND)
    town = plots.town(car, scenario.sites, numbered)
    return page(
        "CloudletChain: a town learns where to charge",
        TEMPLATE,
        cars=len(scenario.cars),
        stations=_counted(len(scenario.sites), "station"),
        cloudlets=_counted(len(result.ledgers), "cloudlet"),
        figures=_figures(result),
        charge_level=f"{car.charge_level:.0%}",
        fuel_level=f"{car.fuel_level:.0%}",
        per_kind=tables.ENTRIES_PER_KIND,
        map=image(town, "A map of the car and the stations, with the best numbered by rank"),
        after=_ranked("After learning", result.ranked, result.ranked_before),
        before=_ranked("Before learning, from nameplate figures", result.ranked_before),
        left_out=joined(element("p", each) for each in tables.left_out(result)),
        errors=element("p", tables.NOT_SCORED)
        if accuracy is None
        else joined(
            [image(plots.errors(accuracy), "Error by estimate"), table(tables.errors(accuracy))]
        ),
        rounds=table(tables.rounds(result)),
        health=image(plots.batteries(result.batteries), "Each battery's health, and its forecast"),
        batteries=table(tables.batteries(result)),
        key_bits=result.key_bits,
        epsilon=f"{spent.epsilon_per_visit:.1f}",
        delta=f"{spent.delta:g}",
        epsilon_all_visits=f"{spent.epsilon_all_visits:.0f}",
        visits_used=spent.visits_used,
        blocks=_blocks(result),
        ledger=result.ledgers[0],
        provenance=bullets(tables.provenance(result)),
    )
