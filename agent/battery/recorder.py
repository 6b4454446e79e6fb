"""Holds the pack's samples until their charge or drive has ended."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agent.inputs.events import BatterySamples
from common.battery.log import BatteryLog
from common.battery.pack import Pack
from common.battery.stretches import LONGEST_GAP_S, Stretch, stretches_of
from common.battery.windows import SMALL
from common.context import Context

# A day at one a second. A longer stretch is cut there.
MAX_SAMPLES = 86_400
RESTING_C_RATE = 0.01
# Past this the two nearest are joined, so that none is ever forgotten.
KEPT_SPANS = 1024
# A feed may come this late, or in batches this long, before its stretch is taken to have ended.
SILENT_S = 3600.0
# Braking never lasts this long.
CHARGING_S = 300.0

# A sample in each, with the columns of BatterySamples.
Rows = NDArray[np.float64]


class Recorder:
    def __init__(self, context: Context, pack: Pack) -> None:
        self._context = context
        self._pack = pack
        # Stored, as a car's computer may lose power as soon as the drive ends.
        self._batches = context.state.table("battery_samples", bytes)
        # The spans of time from which samples have been taken.
        self._spans = context.state.table("battery_spans", tuple[float, float])
        # The time of the last sample that is in a stretch.
        self._marks = context.state.table("battery_marks", float)
        self._count = len(self._log())
        self._newest = max(map(float, self._batches), default=-1.0)

    def unseen(self, samples: BatterySamples) -> list[Rows]:
        """Each moment is taken once. Sent again, it would make a window with a fresh budget."""
        rows = np.array(samples.columns, "<f8").T
        for start, end in self._spans.values():
            if start <= samples.time_s[-1] and samples.time_s[0] <= end:
                rows = rows[(rows[:, 0] < start) | (rows[:, 0] > end)]
        return (
            np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > LONGEST_GAP_S) + 1)
            if len(rows)
            else []
        )

    def follows(self, rows: Rows) -> bool:
        """If not, as when the clock has been set back, what it holds has to be ended first."""
        return bool(rows[0, 0] > self._newest)

    def add(self, rows: Rows) -> None:
        first, last = float(rows[0, 0]), float(rows[-1, 0])
        adjoining = (
            key for key, (_, end) in self._spans.items() if 0 < first - end <= LONGEST_GAP_S
        )
        key = next(adjoining, repr(first))
        self._spans[key] = (float(key), last)
        if len(self._spans) > KEPT_SPANS:
            pairs = pairwise(sorted(self._spans.values()))
            earlier, later = min(pairs, key=lambda pair: pair[1][0] - pair[0][1])
            del self._spans[repr(later[0])]
            self._spans[repr(earlier[0])] = (earlier[0], max(earlier[1], later[1]))
        if not self._batches:
            self._marks.clear()
        self._batches[repr(last)] = rows.tobytes()
        self._count, self._newest = self._count + len(rows), last

    @property
    def is_full(self) -> bool:
        return self._count >= MAX_SAMPLES

    def _log(self) -> BatteryLog:
        rows = np.frombuffer(b"".join(self._batches.values()), "<f8").reshape(-1, 5)
        times, current, voltage, celsius, level = rows.T
        log = BatteryLog(times, current, voltage, celsius, charge_level=level)
        return log[times > self._marks.get("used", -1.0)]

    def is_charging(self) -> bool:
        """And so parked, with power to spare."""
        log, now = self._log(), self._context.now
        if not len(log) or abs(now - log.time_s[-1]) > CHARGING_S:
            return False
        since = np.searchsorted(log.time_s, log.time_s[-1] - CHARGING_S, "right") - 1
        return bool(
            since >= 0 and (log.current_a[since:] > RESTING_C_RATE * self._pack.rated_ah).all()
        )

    def take_ended(self, *, is_over: bool = False) -> list[Stretch]:
        if not len(log := self._log()):
            return []
        stretches = list(stretches_of(log, self._pack, SMALL.step))
        busy_at = log.time_s[np.abs(log.current_a) > RESTING_C_RATE * self._pack.rated_ah]
        # By the samples' own times too, as a backlog comes in faster than the clock runs.
        is_resting = log.time_s[-1] - busy_at.max(initial=log.time_s[0]) > LONGEST_GAP_S
        is_silent = abs(self._context.now - log.time_s[-1]) > SILENT_S
        if is_over or is_resting or is_silent or self.is_full:
            used = float(log.time_s[-1])
        elif stretches := stretches[:-1]:
            used = stretches[-1].ended_at
        else:
            return []
        self._marks["used"], self._count = used, int((log.time_s > used).sum())
        for ends_at in [key for key in self._batches if float(key) <= used]:
            del self._batches[ends_at]
        return stretches
