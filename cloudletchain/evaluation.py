"""`evaluate`: the replay that judges the recommender, and the paper's experiments."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options
from common.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from firmware_sim.evaluation.run import Evaluation

# Each figure's heading, and its decimals.
COLUMNS = {
    "total_cost": ("Total cost", 3),
    "waiting_probability": ("Chance of a wait", 3),
    "mean_wait_min": ("Wait, min", 2),
    "rho": ("Rho, min", 2),
    "parking_cost": ("Parking", 2),
    "time_utilisation": ("Ports in use", 3),
    "hourly_revenue": ("Revenue an hour", 1),
    "first_week_cost": ("Cost, first week", 3),
}


def evaluation_view(result: "Evaluation") -> Iterator["RenderableType"]:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    headings = (Column(heading, justify="right") for heading, _ in COLUMNS.values())
    table = Table(Column("Policy", no_wrap=True), *headings, box=box.SIMPLE_HEAD, padding=0)
    for policy, figures in result.policies.items():
        cells = []
        for name, (_, decimals) in COLUMNS.items():
            mean, (_, high) = getattr(figures, name), figures.intervals.get(name, (None, None))
            spread = "" if high is None else f"\n[dim]±{high - mean:.{decimals}f}"
            cells.append(f"{mean:.{decimals}f}{spread}")
        table.add_row(policy, *cells)
    yield (
        f"{result.requests:,} requests and {result.walk_ins:,} walk-ins at {result.sites} site(s). "
        f"Means over the last two thirds of the span and {len(result.seeds)} seed(s), "
        "with 95 % intervals where there are several."
    )
    yield table
    if result.gap_closed is not None:
        yield f"cloudletchain closes {result.gap_closed:.0%} of the gap from eft to foresight.\n"
    yield from map(Text, result.provenance)
    if result.skipped:
        yield Text(f"Skipped: {', '.join(f'{n} {why}' for why, n in result.skipped.items())}.")


def evaluate(
    visits: options.VisitsFile = None,
    stations: options.StationFiles = None,
    load: Annotated[float, typer.Option(help="Lay so many parts of the log over each other.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 1,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many.")] = 5,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    paper: Annotated[bool, typer.Option("--paper", help="Run the paper's experiments.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="With --paper: a small run.")] = False,
    out: Annotated[Path | None, typer.Option(help="With --paper: where to put the report.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Replay a log under the product's ranking and under the baselines, and compare their costs."""
    if paper:
        if visits or stations or date_order or timezone or load != 1:
            raise InputError("--paper generates its own town, and takes no files and no --load")
        from cloudletchain.paper import paper_view, run_paper

        folder = options.new_results_folder("paper", out)
        found = run_paper(
            seed=seed,
            seeds=seeds,
            quick=quick,
            folder=folder,
            say=lambda s: print(s, file=sys.stderr),
        )
        options.print_json(found) if as_json else options.show(paper_view(found))
        return
    if visits is None or not stations or quick or out:
        raise InputError("give --visits and --stations; or --paper, which --quick and --out need")
    options.require_range("--load", load, 1, 100)
    if load % 1:
        raise InputError(f"--load {load:g}: a log is cut into a whole number of parts")

    from common.files.stations import read_stations
    from common.files.visits import read_visits
    from firmware_sim.evaluation import run
    from firmware_sim.evaluation.logged import logged_world

    log, sites = read_visits(visits, date_order, timezone), read_stations(stations)
    worlds = {
        each: logged_world(log, sites, load=int(load), seed=each, source=visits)
        for each in range(seed, seed + seeds)
    }
    print(f"Replaying {len(run.POLICIES)} policies on {seeds} seed(s)", file=sys.stderr)
    result = run.evaluate(worlds)
    options.print_json(result) if as_json else options.show(evaluation_view(result))
