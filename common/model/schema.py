"""The schema: which features each party brings, their public ranges, and the reference model.

A party's *row* is its scaled features followed by one residual per output, u - label, where u
comes from the reference model. Rows therefore stay right whatever is learned later.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib.resources import files
from itertools import accumulate
from operator import mul
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from common.site import Kind, Record

Party = Literal["vehicle"] | Kind
Floats = NDArray[np.float64]
# Far above any real figure, and low enough that no product of a few overflows.
LARGEST = 1e12
Positive = Annotated[float, Meta(ge=1 / LARGEST, le=LARGEST)]
Figure = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
# Feature name to its value in natural units. An absent feature counts as mid-range.
Values = Mapping[str, float | None]


class Output(Record, frozen=True):
    name: str
    # Natural units per unit of a row.
    scale: Positive
    # How far each weight is expected to lie from the prior, in a row's units.
    prior_deviation: Positive


class Feature(Record, frozen=True, dict=True):
    """Maps `low`..`high` to -`weight`..`weight`, on a log scale if `log`."""

    name: str
    low: Figure = -1.0
    high: Figure = 1.0
    log: bool = False
    weight: Positive = 1.0
    # Output name to its change, in the reference model, per unit of the value (or of its log).
    reference: dict[str, Figure] = {}
    # Likewise, what learning expects to find, where that is not the reference.
    prior: dict[str, Figure] = {}
    # The outputs whose weight for it is never learned: noise would only make them worse.
    fixed_for: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.log and self.low <= 0) or not 1 / LARGEST <= self.units_per_step <= LARGEST:
            raise ValueError(f"feature {self.name!r} has an empty or impossible range")

    def _axis(self, value: float) -> float:
        return math.log(max(value, 1e-9)) if self.log else value

    @cached_property
    def units_per_step(self) -> float:
        return (self._axis(self.high) - self._axis(self.low)) / 2 / self.weight

    def weight_for(self, output: Output, changes: Mapping[str, float]) -> float:
        return changes.get(output.name, 0.0) * self.units_per_step / output.scale

    def scaled(self, value: float | None) -> float:
        if value is None:
            return 0.0
        return (self._axis(value) - self._axis(self.low)) / self.units_per_step - self.weight


class Block(Record, frozen=True):
    party: Party
    clip_norm: Positive
    features: Annotated[tuple[Feature, ...], Meta(min_length=1, max_length=64)]


class Schema(Record, frozen=True, dict=True):
    outputs: Annotated[tuple[Output, ...], Meta(min_length=1, max_length=4)]
    blocks: Annotated[tuple[Block, ...], Meta(min_length=2, max_length=3)]
    ridge: Annotated[float, Meta(ge=0, le=LARGEST)]
    # Rows are sent as integers, with this many bits after the binary point.
    fraction_bits: Annotated[int, Meta(ge=8, le=24)]
    # Whether one record has both stations, as in `fit`, or just one, as a live visit does.
    paired: bool = False

    def __post_init__(self) -> None:
        if self.parties[0] != "vehicle" or len(set(self.parties)) != len(self.blocks):
            raise ValueError("a schema has the vehicle's block first, and one block per party")

    @property
    def parties(self) -> list[Party]:
        return [block.party for block in self.blocks]

    @property
    def is_for_visits(self) -> bool:
        """Agents take any features, ranges and weights, but only these outputs and parties."""
        outputs = [output.name for output in self.outputs]
        return outputs == ["log_pace", "wait_min"] and len(self.blocks) == 3 and not self.paired

    def block(self, party: Party) -> Block:
        return self.blocks[self.parties.index(party)]

    def _spans(self, extra: int) -> dict[Party, range]:
        edges = [0, *accumulate(len(block.features) + extra for block in self.blocks)]
        return dict(zip(self.parties, map(range, edges, edges[1:]), strict=False))

    @cached_property
    def columns(self) -> dict[Party, range]:
        """Where each party's row lies in a joined record."""
        return self._spans(len(self.outputs))

    @cached_property
    def weights(self) -> dict[Party, range]:
        """Where each party's block lies in theta."""
        return self._spans(0)

    @property
    def width(self) -> int:
        return self.columns[self.parties[-1]].stop

    def _by_output_and_feature(self, entry: Callable[[Output, Feature], float]) -> Floats:
        features = [feature for block in self.blocks for feature in block.features]
        return np.array([[entry(output, each) for each in features] for output in self.outputs])

    @cached_property
    def reference(self) -> Floats:
        """theta_0: one line of weights for each output."""
        return self._by_output_and_feature(lambda output, f: f.weight_for(output, f.reference))

    @cached_property
    def prior(self) -> Floats:
        """The model that noisy sums are shrunk towards."""
        return self._by_output_and_feature(lambda out, f: f.weight_for(out, f.reference | f.prior))

    @cached_property
    def is_learned(self) -> NDArray[np.bool_]:
        return self._by_output_and_feature(lambda output, f: output.name not in f.fixed_for) > 0

    @cached_property
    def _reference_of(self) -> dict[Party, list[list[float]]]:
        return {party: self.reference[:, span].tolist() for party, span in self.weights.items()}

    @cached_property
    def _scales(self) -> Floats:
        return np.array([output.scale for output in self.outputs])

    def row(self, party: Party, values: Values, labels: Mapping[str, float]) -> Floats:
        """Features are held to their ranges. u is not, since physics holds outside them too."""
        features = self.block(party).features
        scaled = [feature.scaled(values.get(feature.name)) for feature in features]
        # In plain floats, which for so few are several times faster.
        held = (min(f.weight, max(-f.weight, x)) for f, x in zip(features, scaled, strict=True))
        residuals = (
            sum(map(mul, weights, scaled)) - labels.get(output.name, 0.0) / output.scale
            for output, weights in zip(self.outputs, self._reference_of[party], strict=True)
        )
        return np.array([*held, *residuals])

    def residuals(self, party: Party, rows: Floats, theta: Floats) -> Floats:
        """u - label under `theta`, in natural units, for a row or for each of several."""
        span = self.weights[party]
        count, learned = len(span), (theta - self.reference)[:, span.start : span.stop]
        residuals: Floats = (rows[..., count:] + rows[..., :count] @ learned.T) * self._scales
        return residuals

    def score(self, party: Party, values: Values, theta: Floats) -> Floats:
        """This party's u for each output, in natural units."""
        return self.residuals(party, self.row(party, values, {}), theta)

    def fixed_point(self, party: Party, row: Floats) -> NDArray[np.int64]:
        """Clip a row to its party's norm. Rounding is towards zero, so the norm cannot grow."""
        # The margin keeps floating-point error from leaving a row a hair over the norm.
        limit = self.block(party).clip_norm * (1 - 1e-12)
        shrink = limit / max(float(np.linalg.norm(row)), limit)
        return np.trunc(row * shrink * 2.0**self.fraction_bits).astype(np.int64)


def station_schema() -> Schema:
    """The schema that `init` publishes."""
    text = files(__package__).joinpath("station_schema.toml").read_bytes()
    return msgspec.toml.decode(text, type=Schema)
