"""The battery model: inference beside torch, an audited step beside Opacus's, and whole logs."""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer

from agent.audit.noise import noise_fault
from agent.audit.steps import training_fault
from agent.battery.job import Job
from agent.battery.training.dp_sgd import run_job
from agent.battery.training.export import graph_of
from agent.battery.training.transformer import HealthTransformer, losses
from benchmarks.inputs import SEED
from benchmarks.measure import best_in_turn, run_command, timed
from benchmarks.report import print_table
from common.battery.health import HealthModel, shipped_health_model
from common.battery.published import bytes_of
from common.battery.stretches import Floats
from common.battery.training_terms import (
    CLIP_NORM,
    DEFAULT_TERMS,
    SAMPLE_RATE,
    SHORTFALL_ALARM_RATE,
)
from common.battery.windows import SIZES, SMALL, Size, discharged_of
from firmware_sim.battery.corpus import Corpus, generated
from tests.support.battery import a_charge

CALLS, MANY_WINDOWS, TRIALS = 100, 256, 1000

Row = tuple[str, float, float, float]


def _windows(size: Size, count: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(SEED)
    return Corpus([(1.0, list(generated(50, size, rng)))], size).draw(count, rng)


def _inference(size: Size) -> Iterator[Row]:
    """One window is the network alone. Many go through `read`, with its range check."""
    eager, windows = HealthTransformer(size).eval(), _windows(size, MANY_WINDOWS)[0]
    model = HealthModel(size, graph_of(size), eager.weights(), shipped_health_model().known_range)
    one = size.inputs(windows[:1])
    one_tensor, all_tensor = map(torch.from_numpy, (one, size.inputs(windows)))
    for name, calls, sides in (
        ("One window", CALLS, (partial(model.run, one), partial(eager, one_tensor))),
        (f"{MANY_WINDOWS} windows", 1, (partial(model.read, windows), partial(eager, all_tensor))),
    ):
        with torch.inference_mode():
            (ours, our_s), (theirs, their_s) = best_in_turn(
                *(partial(_repeated, side, calls) for side in sides)
            )
        assert np.allclose(ours[1], theirs.health.numpy(), atol=2e-3 if size.is_quantised else 1e-5)
        yield f"{name}, {size.name}", 1000 * our_s / calls, 1000 * their_s / calls, their_s / our_s


def _repeated(call: Callable[[], Any], times: int) -> Any:
    return [call() for _ in range(times)][-1]


def _stock_round(windows: Floats, health: Floats) -> None:
    model = GradSampleModule(HealthTransformer.holding(SMALL, shipped_health_model().weights))
    optimiser = DPOptimizer(
        torch.optim.SGD(model.parameters(), DEFAULT_TERMS.learning_rate),
        noise_multiplier=DEFAULT_TERMS.noise_multiplier,
        max_grad_norm=CLIP_NORM,
        expected_batch_size=round(SAMPLE_RATE * len(windows)),
    )
    arrays = (SMALL.inputs(windows), discharged_of(windows, health), health)
    patches, *labels = map(torch.from_numpy, arrays)
    for _ in range(DEFAULT_TERMS.steps):
        is_drawn = torch.rand(len(windows)) < SAMPLE_RATE
        optimiser.zero_grad()
        losses(model(patches[is_drawn]), *(each[is_drawn] for each in labels)).mean().backward()
        optimiser.step()


def _step(count: int) -> Row:
    data, terms = _windows(SMALL, count), DEFAULT_TERMS
    job = Job(terms, bytes_of(shipped_health_model().weights), *map(bytes_of, data))
    with warnings.catch_warnings(action="ignore"):
        (fault, our_s), (_, their_s) = best_in_turn(
            lambda: training_fault(run_job(job, noise_multiplier=terms.noise_multiplier), job),
            partial(_stock_round, *data),
            rounds=9,
        )
    assert fault is None
    per_step = (1000 * each / terms.steps for each in (our_s, their_s))
    return f"An audited step, of {count} windows held", *per_step, their_s / our_s


def _noise_checks(parameters: int, shortfall: float) -> tuple[str, float, str]:
    rng, tensors = np.random.default_rng(SEED), [parameters // 40] * 40

    def check(deviation: float) -> tuple[object, float]:
        draws = rng.standard_normal((1, parameters), np.float32) * np.float32(deviation)
        return timed(partial(noise_fault, draws, tensors, shortfall_rate=SHORTFALL_ALARM_RATE))

    faults, seconds = zip(*(check(1.0) for _ in range(20)), strict=True)
    assert not any(faults)
    caught = sum(check(1 - shortfall)[0] is not None for _ in range(TRIALS))
    return (
        f"{parameters:,}",
        1000 * float(np.median(seconds)),
        f"{shortfall:.1%}: {caught} of {TRIALS}",
    )


def _logs() -> Iterator[tuple[str, float, float]]:
    for cycles in (10, 1000, 10_000):
        logs = [a_charge(0.2 * cycle / cycles)[0] for cycle in range(cycles)]
        columns = {
            name: np.concatenate([getattr(log, name) for log in logs]).round(4)
            for name in ("time_s", "current_a", "voltage_v")
        }
        columns["cycle"] = np.repeat(range(cycles), [len(log) for log in logs])
        with tempfile.TemporaryDirectory() as folder:
            pyarrow.csv.write_csv(pa.table(columns), path := Path(folder, "log.csv"))
            run = run_command("battery", "predict", path, "--rated-ah", 1, "--json", repeats=3)
        assert len(json.loads(run.output)["estimates"]) > 0.7 * cycles
        yield f"{cycles:,} cycles, {len(columns['cycle']):,} rows", run.cpu_s, run.wall_s


def run() -> None:
    torch.set_num_threads(1)
    rows = [row for size in SIZES.values() for row in _inference(size)]
    rows += map(_step, (300, 900))
    print_table("battery: CPU ms", ("", "CloudletChain", "torch, or stock Opacus", "Ratio"), rows)
    checks = (_noise_checks(50_000, 0.03), _noise_checks(1_200_000, 0.006))
    print_table(
        "the noise checks, on one step", ("Parameters", "CPU ms", "Shortfall caught"), checks
    )
    print_table("battery predict, from CSV", ("", "CPU s", "Wall s"), _logs())
