"""Sound updates, one after another through one gate, none of which should raise an alarm."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from agent.audit.gate import BlockedError, Gate
from agent.battery.child import can_train
from agent.battery.job import Job
from agent.battery.trainee import FEWEST_WINDOWS
from agent.config import PrivacyDemands
from agent.vehicle.draft import draft_upload
from common.battery.health import shipped_health_model
from common.battery.published import bytes_of
from common.battery.training_terms import DEFAULT_TERMS, FEWEST_STEPS
from common.battery.windows import SMALL
from common.context import Context
from common.digests import DIGEST_BYTES
from common.founding import Founding
from common.state import State
from firmware_sim.battery.corpus import Corpus, generated
from firmware_sim.battery.progress import Progress

MOST_WINDOWS = 96


def _training(gate: Gate) -> Callable[[], object]:
    from agent.battery.training.dp_sgd import run_job

    rng, terms = np.random.default_rng(), replace(DEFAULT_TERMS, steps=FEWEST_STEPS)
    corpus = Corpus([(1.0, list(generated(200, SMALL, rng)))], SMALL)

    def train() -> object:
        data = corpus.draw(int(rng.integers(FEWEST_WINDOWS, MOST_WINDOWS)), rng)
        job = Job(terms, bytes_of(shipped_health_model().weights), *map(bytes_of, data))
        steps = run_job(job, noise_multiplier=terms.noise_multiplier)
        return gate.clear_training(bytes(DIGEST_BYTES), job, steps)

    return train


def count_false_alarms(founding: Founding, runs: int, progress: Progress) -> int:
    """A run is one station-model upload and, with the `train` extra, one battery update."""
    federation = founding.federation
    identity = founding.identities[next(iter(federation.vehicles))]
    gate = Gate(Context(founding.genesis, identity, state := State(), 0.0), PrivacyDemands())
    updates: list[Callable[[], object]] = [lambda: gate.noised(draft_upload(federation, 0, [], {}))]
    updates += [_training(gate)] if can_train() else []
    for run in range(1, runs + 1):
        for update in updates:
            try:
                update()
            except BlockedError:
                gate.verdicts.clear("the drill")
        state.take_writes()
        progress(run / runs)
    return gate.verdicts.totals().get("failed", 0)
