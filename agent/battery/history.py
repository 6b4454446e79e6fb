"""The battery's health over its use: as the model estimates it, and as the car measures it."""

import math

import numpy as np
from msgspec.structs import astuple

from common.battery.estimates import MEDIAN_OF, steadied
from common.battery.log import Series
from common.battery.stretches import LEVEL, Stretch
from common.battery.windows import SMALL
from common.schedule import DAY_S
from common.site import Record
from common.state import State

MAX_ESTIMATES = 4096
# Before so many, one odd charge would decide the car's range.
FEWEST_ESTIMATES = 3
# A rise in charge level of this much measures the capacity.
DEEP_CHARGE = 0.5
CREDIBLE_LABEL = (0.3, 1.2)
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


class Label(Record, frozen=True, array_like=True):
    cycles: float
    health: float


class History:
    def __init__(self, state: State) -> None:
        self._use = state.table("battery_use", Use)
        self._estimates = state.table("battery_estimates", Estimate)
        self._measured = state.table("battery_measured", Label)
        self._bms = state.table("battery_bms", Label)
        self.health = self._steady_health()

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
            last_at=stretch.ended_at,
            stretches=use.stretches + 1,
        )
        levels = stretch.steps[:, LEVEL]
        if len(levels) and (rise := float(levels[-1] - levels[0])) >= DEEP_CHARGE:
            health = (len(levels) - 1) * SMALL.step / rise
            if CREDIBLE_LABEL[0] <= health <= CREDIBLE_LABEL[1]:
                self._measured[str(use.stretches)] = Label(use.cycles, health)
                self._measured.keep_newest(KEPT_LABELS)

    def note_bms(self, health: float) -> None:
        cycles = self.use.cycles
        known = self._bms.get(key := str(int(cycles)))
        if known is None or known.health != health:
            self._bms[key] = Label(cycles, health)
            self._bms.keep_newest(KEPT_LABELS)

    def add(self, at: float, health: float, weight: float) -> None:
        """For the stretch that was counted last."""
        self._estimates[str(self.use.stretches)] = Estimate(at, self.use.cycles, health, weight)
        if len(self._estimates) > MAX_ESTIMATES:
            # Thinned and not cut, as the life model reads the whole span.
            for key in list(self._estimates)[1 : MAX_ESTIMATES // 2 : 2]:
                del self._estimates[key]
        self.health = self._steady_health()

    def columns(self, start: int = 0) -> Series:
        """A row for each field of an Estimate."""
        return np.array([*map(astuple, [*self._estimates.values()][start:])]).reshape(-1, 4).T

    def _steady_health(self) -> float | None:
        _, _, health, weights = self.columns(-MEDIAN_OF)
        if np.count_nonzero(weights) < FEWEST_ESTIMATES:
            return None
        return None if math.isnan(steady := steadied(health, weights)[-1]) else float(steady)

    def label_at(self, cycles: float) -> float | None:
        """From deep charges, or failing that, from the BMS."""
        for labels in (self._measured, self._bms):
            near = [
                each.health for each in labels.values() if abs(each.cycles - cycles) <= LABEL_CYCLES
            ]
            if near:
                return float(np.median(near))
        return None

    def health_for_range(self) -> float | None:
        """The lowest of what is known: it is better to charge early than to be stranded."""
        bms = [each.health for each in self._bms.values()][-1:]
        return min(filter(None, (self.health, self.label_at(self.use.cycles), *bms)), default=None)
