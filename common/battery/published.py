"""The health model as the ledger holds it, and the check set that each new one has to pass."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from common.battery.known_range import KnownRange
from common.battery.stretches import Floats
from common.battery.windows import SMALL
from common.site import Record

MAX_CHECK_WINDOWS = 4096


def floats_of(raw: bytes) -> Floats:
    return np.frombuffer(raw, "<f4")


def bytes_of(values: Floats) -> bytes:
    return values.astype("<f4").tobytes()


class Weights(Record, frozen=True):
    """For the small graph. The ledger holds no graph, so no member can make a car run one."""

    format: Literal[1]
    values: bytes
    known_range: KnownRange

    def __post_init__(self) -> None:
        values = self.values
        if len(values) != 4 * SMALL.parameters or not np.isfinite(floats_of(values)).all():
            raise ValueError("the weights do not fit the small model")

    @classmethod
    def decode(cls, encoded: bytes) -> "Weights":
        """Raises ValueError."""
        return msgspec.msgpack.decode(encoded, type=cls)


class CheckSet(Record, frozen=True):
    """Windows that every member may read, as the graph takes them, and the health of each."""

    inputs: bytes
    health: Annotated[
        tuple[Annotated[float, Meta(ge=0, le=2)], ...],
        Meta(min_length=1, max_length=MAX_CHECK_WINDOWS),
    ]

    def __post_init__(self) -> None:
        size = 4 * len(self.health) * SMALL.steps * SMALL.signals
        if len(self.inputs) != size or not np.isfinite(floats_of(self.inputs)).all():
            raise ValueError("the check set's windows do not fit the small model")

    @property
    def patches(self) -> Floats:
        return floats_of(self.inputs).reshape(len(self.health), SMALL.patches, -1)

    @classmethod
    def decode(cls, encoded: bytes) -> "CheckSet":
        """Raises ValueError."""
        return msgspec.msgpack.decode(encoded, type=cls)
