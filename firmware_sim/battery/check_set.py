"""The public check set: generated windows, and any that the operator chooses to publish."""

from collections.abc import Sequence

import msgspec
import numpy as np

from common.battery.health import HealthModel
from common.battery.published import CheckSet, bytes_of
from common.battery.training_terms import TrainingTerms
from common.battery.windows import SMALL
from common.federation import BatteryStart, Federation
from common.ledger.transactions import StartBattery
from common.model.published import model_digest
from firmware_sim.battery.corpus import Corpus, generated, measured
from firmware_sim.battery.laboratory import LabCell

WINDOWS = 512
# Training's own seeds are small numbers.
SEED = 2**40


def check_set(cells: Sequence[LabCell] = ()) -> CheckSet:
    """Of these cells alone, if there are any."""
    rng = np.random.default_rng(SEED)
    groups = [list(measured(cell, SMALL, rng)) for cell in cells] or [
        list(generated(WINDOWS, SMALL, rng))
    ]
    windows, health = Corpus([(1.0, group) for group in groups], SMALL).draw(WINDOWS, rng)
    return CheckSet(bytes_of(SMALL.inputs(windows)), tuple(health.tolist()))


def start_of(
    federation: Federation, model: HealthModel, checks: CheckSet, terms: TrainingTerms
) -> tuple[StartBattery, bytes]:
    """The action that publishes both, and its annex."""
    last, parts = (
        federation.progress.battery_start,
        (model.published(), msgspec.msgpack.encode(checks)),
    )
    start = BatteryStart(
        last.number + 1 if last else 1, model_digest(parts[0]), model_digest(parts[1]), terms
    )
    return StartBattery(start), msgspec.msgpack.encode(parts)
