"""The health model in ONNX, and the folder that holds one."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from common.battery.known_range import KnownRange
from common.battery.published import CheckSet, Weights, bytes_of, floats_of
from common.battery.runtime import MAX_FILE_BYTES, SHIPPED, WEIGHTS_FILE, LoadError, open_session
from common.battery.stretches import Floats
from common.battery.windows import SIZES, Size
from common.config import explain, read_file
from common.errors import InputError
from common.site import Record

GRAPH_FILE, ABOUT_FILE = "health.onnx", "health.json"
# Bounds the memory that a long log takes.
STEPS_AT_ONCE = 16_384
CREDIBLE_HEALTH = (0.1, 1.2)


class About(Record, frozen=True):
    format: Literal[1]
    size: Literal["small", "paper"]
    known_range: KnownRange


class Readings(NamedTuple):
    """For each window. Where it is out of range, the rest means nothing."""

    discharged: Floats
    health: Floats
    spread: Floats
    is_in_range: NDArray[np.bool_]

    @property
    def weights(self) -> Floats:
        """What each window's health counts for in a mean."""
        return np.where(self.is_in_range, self.spread**-2, 0)


class HealthModel:
    def __init__(self, size: Size, graph: bytes, weights: Floats, known_range: KnownRange) -> None:
        self.size = size
        self.graph = graph
        self.weights = weights
        self.known_range = known_range
        self._session = open_session(graph, bytes_of(weights))

    @classmethod
    def load(cls, folder: Path) -> "HealthModel":
        about, graph, weights = (
            read_file(folder / name, MAX_FILE_BYTES)
            for name in (ABOUT_FILE, GRAPH_FILE, WEIGHTS_FILE)
        )
        try:
            described = msgspec.json.decode(about, type=About)
        except ValueError as error:
            raise explain(folder / ABOUT_FILE, error) from None
        size = SIZES[described.size]
        if len(weights) != 4 * size.parameters or not np.isfinite(floats_of(weights)).all():
            raise InputError(f"{folder / WEIGHTS_FILE}: these are not a {size.name} model's")
        try:
            return cls(size, graph, floats_of(weights), described.known_range)
        except LoadError:
            raise InputError(f"{folder / GRAPH_FILE}: it is damaged") from None

    def save(self, folder: Path) -> None:
        about = {"format": 1, "size": self.size.name, "known_range": self.known_range}
        (folder / ABOUT_FILE).write_bytes(msgspec.json.encode(about) + b"\n")
        (folder / GRAPH_FILE).write_bytes(self.graph)
        (folder / WEIGHTS_FILE).write_bytes(bytes_of(self.weights))

    def holding(self, weights: Floats) -> "HealthModel":
        return HealthModel(self.size, self.graph, weights, self.known_range)

    def published(self) -> bytes:
        return msgspec.msgpack.encode(Weights(1, bytes_of(self.weights), self.known_range))

    @classmethod
    def from_published(cls, encoded: bytes) -> "HealthModel":
        weights, shipped = Weights.decode(encoded), shipped_health_model()
        return cls(shipped.size, shipped.graph, floats_of(weights.values), weights.known_range)

    def run(self, patches: Floats) -> list[Floats]:
        if self.size.is_quantised and len(patches) > 1:
            # The graph takes one scale for all that it is given, so each window goes alone.
            alone = map(self.run, patches[:, np.newaxis])
            return [np.concatenate(parts) for parts in zip(*alone, strict=True)]
        outputs: list[Floats] = self._session.run(None, {"patches": patches})
        return outputs

    def read(self, windows: Floats) -> Readings:
        """Takes at least one window."""
        size, parts = self.size, []
        for some in np.array_split(windows, -(-len(windows) * size.steps // STEPS_AT_ONCE)):
            discharged, health, spread = self.run(size.inputs(some))
            is_credible = (CREDIBLE_HEALTH[0] <= health) & (health <= CREDIBLE_HEALTH[1])
            is_in_range = is_credible & self.known_range.holds(some, size.step)
            parts.append((discharged, health, spread, is_in_range))
        return Readings(*map(np.concatenate, zip(*parts, strict=True)))

    def errors_on(self, checks: CheckSet) -> NDArray[np.float64]:
        """The mean error of its health, and that of its spread as a forecast of that error."""
        _, health, spread = self.run(checks.patches)
        errors = np.abs(health - np.array(checks.health))
        return np.array([errors.mean(), np.abs(spread - errors).mean()])


@cache
def shipped_health_model() -> HealthModel:
    return HealthModel.load(SHIPPED)
