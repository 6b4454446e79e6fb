"""What passes between the agent and its training child."""

import msgspec

from common.battery.published import floats_of
from common.battery.training_terms import TrainingTerms, Update, update_of
from common.site import Record

LENGTH_BYTES = 4


class Job(Record, frozen=True):
    terms: TrainingTerms
    # All as float32.
    weights: bytes
    windows: bytes
    health: bytes


class Step(Record, frozen=True):
    """The evidence of one step, for the gate."""

    # Of each sampled window's gradient before clipping: its norm, and its product with `clipped`.
    norms: tuple[float, ...]
    products: tuple[float, ...]
    # The sum of the clipped gradients, and that sum as the optimiser took it.
    clipped: bytes
    noised: bytes
    # The size of each of the model's tensors, in the order of those vectors.
    tensors: tuple[int, ...]
    # In the first step that has a window: `clipped` again, with that window taken out.
    without_first: bytes = b""


Steps = tuple[Step, ...]


def framed(record: Job | Step) -> bytes:
    encoded = msgspec.msgpack.encode(record)
    return len(encoded).to_bytes(LENGTH_BYTES) + encoded


def update_from(steps: Steps) -> Update:
    return update_of(floats_of(step.noised) for step in steps)
