"""The battery's health over its use: as the model estimates it, and as the car measures it."""

import math
import statistics

import numpy as np
from msgspec.structs import astuple

from common.battery.estimates import MEDIAN_OF
from common.battery.log import Series
from common.battery.stretches import Stretch
from common.battery.trend import Trend, measured_health
from common.battery.windows import SMALL
from common.schedule import DAY_S
from common.site import Record
from common.state import State

MAX_ESTIMATES = 4096
# Before so many, one odd charge would decide the car's range.
FEWEST_ESTIMATES = 3
KEPT_LABELS = 256
# A label holds for this many full cycles on either side.
LABEL_CYCLES = 30.0
# More between two stretches is taken for a clock that jumped.
LONGEST_REST_S = 90 * DAY_S


class Use(Record, frozen=True):
    """Since the agent first saw the battery."""

    # In rated capacities.
    charged: float = 0.0
    discharged: float = 0.0
    days: float = 0.0
    last_at: float | None = None
    stretches: int = 0

    @property
    def cycles(self) -> float:
        """Full ones. It may sleep through charges or miss drives, so the larger count stands."""
        return max(self.charged, self.discharged)


class Estimate(Record, frozen=True, array_like=True):
    at: float
    cycles: float
    # NaN and 0 if its windows were out of range.
    health: float
    weight: float
    # NaN unless it was a deep charge.
    measured: float


class Label(Record, frozen=True, array_like=True):
    cycles: float
    health: float


class History:
    def __init__(self, state: State) -> None:
        self._use = state.table("battery_use", Use)
        self._estimates = state.table("battery_estimates", Estimate)
        self._bms = state.table("battery_bms", Label)
        # The estimates as columns, and their trend.
        self._summary: tuple[Series, Trend] | None = None

    @property
    def use(self) -> Use:
        return self._use.get("now", Use())

    def count(self, stretch: Stretch) -> None:
        use = self.use
        waited_s = stretch.ended_at - (use.last_at or stretch.ended_at)
        self._use["now"] = use = Use(
            charged=use.charged + stretch.charge * stretch.is_charge,
            discharged=use.discharged + stretch.charge * (not stretch.is_charge),
            days=use.days + (waited_s / DAY_S if 0 <= waited_s <= LONGEST_REST_S else 0.0),
            # A backlog does not move it back.
            last_at=use.last_at if -LONGEST_REST_S <= waited_s < 0 else stretch.ended_at,
            stretches=use.stretches + 1,
        )

    def note_bms(self, health: float) -> None:
        cycles = self.use.cycles
        known = self._bms.get(key := str(int(cycles)))
        if known is None or known.health != health:
            self._bms[key] = Label(cycles, health)
            self._bms.keep_newest(KEPT_LABELS)

    def add(self, stretch: Stretch, health: float, weight: float) -> None:
        """For the stretch that was counted last."""
        use, measured = self.use, measured_health(stretch, SMALL.step)
        self._estimates[str(use.stretches)] = Estimate(
            stretch.ended_at, use.cycles, health, weight, measured
        )
        if len(self._estimates) > MAX_ESTIMATES:
            # Thinned and not cut, as the life model reads the whole span.
            for key in list(self._estimates)[1 : MAX_ESTIMATES // 2 : 2]:
                del self._estimates[key]
        self._summary = None

    def _summarised(self) -> tuple[Series, Trend]:
        if self._summary is None:
            columns = np.array([*map(astuple, self._estimates.values())]).reshape(-1, 5).T
            self._summary = columns, Trend.of(*columns[1:])
        return self._summary

    @property
    def times(self) -> Series:
        times: Series = self._summarised()[0][0]
        return times

    @property
    def trend(self) -> Trend:
        return self._summarised()[1]

    @property
    def health(self) -> float | None:
        if np.isfinite(self.trend.alone[-MEDIAN_OF:]).sum() < FEWEST_ESTIMATES:
            return None
        return None if math.isnan(steady := self.trend.steady[-1]) else float(steady)

    def label_at(self, cycles: float) -> float | None:
        """From deep charges, or failing that, from the BMS."""
        _, at, _, _, measured = self._summarised()[0]
        near = measured[np.isfinite(measured) & (np.abs(at - cycles) <= LABEL_CYCLES)].tolist()
        told = (each for each in self._bms.values() if abs(each.cycles - cycles) <= LABEL_CYCLES)
        near = near or [each.health for each in told]
        return statistics.median(near) if near else None

    def health_for_range(self) -> float | None:
        """The lowest of what is known: it is better to charge early than to be stranded."""
        bms = [each.health for each in self._bms.values()][-1:]
        return min(filter(None, (self.health, self.label_at(self.use.cycles), *bms)), default=None)
