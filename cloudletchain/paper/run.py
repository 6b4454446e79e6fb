"""Runs the experiments, at the paper's size or a reduced one, and writes the report."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from cloudletchain.options import DEFAULT_KEY_BITS
from cloudletchain.paper.page import page_of
from cloudletchain.paper.result import PaperResult
from cloudletchain.paper.tables import savings_of
from common.crypto.paillier import MIN_KEY_BITS
from common.database import naming_errors
from firmware_sim.evaluation.paper.scenario import PAPER_SIZE, Size, paper_world
from firmware_sim.evaluation.paper.timings import Plan, measure_timings
from firmware_sim.evaluation.run import POLICIES, evaluate

# The paper has nothing like `pooled`, which would add half as much again to the replay's time.
COMPARED = tuple(name for name in POLICIES if name != "pooled")
FULL_PLAN = Plan(
    sizes=((5, 2), (15, 6), (30, 12), (50, 20)),
    cloudlets_in_round=10,
    key_bits=DEFAULT_KEY_BITS,
    cloudlets_for_lists=tuple(range(3, 11)),
    requests=15,
    cloudlets_for_blocks=tuple(range(6, 11)),
    blocks=20,
)
QUICK_SIZE = Size(cars=12, stations=3, days=28)
QUICK_PLAN = Plan(
    sizes=((5, 2),),
    cloudlets_in_round=4,
    key_bits=MIN_KEY_BITS,
    cloudlets_for_lists=(3,),
    requests=3,
    cloudlets_for_blocks=(6,),
    blocks=3,
)


def run_paper(
    *, seed: int, seeds: int, quick: bool, folder: Path, say: Callable[[str], None]
) -> PaperResult:
    """Table 2 is over so many `seeds`, from `seed` on. The timings use the first."""
    size, plan = (QUICK_SIZE, QUICK_PLAN) if quick else (PAPER_SIZE, FULL_PLAN)
    report = folder / "report.html"
    with naming_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    worlds = {each: paper_world(each, size) for each in range(seed, seed + seeds)}
    say(f"Table 2: {size.days} days of {size.cars} hybrids, under each policy")
    policies = evaluate(worlds, COMPARED).policies
    result = PaperResult(
        quick=quick,
        seeds=tuple(worlds),
        provenance=worlds[seed].provenance,
        policies=policies,
        savings=savings_of(policies),
        timings=asyncio.run(measure_timings(plan, worlds[seed], seed, say)),
        report=str(report),
    )
    page = page_of(result)
    with naming_errors(report):
        report.write_text(page, encoding="utf-8")
    return result
