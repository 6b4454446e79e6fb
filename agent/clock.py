"""The time on a board that has no clock of its own, and so may boot in the past.

The system's clock is believed unless the GPS contradicts it, or it is plainly behind: before the
federation was founded, or at the start, before the time that was last known. Then time goes on
from the last that was believed, so nothing new is dated before what is already stored.
"""

import time
from collections.abc import Callable, Mapping
from typing import Literal

from common.context import Context
from common.core import Duty
from common.schedule import WEEK_S
from common.wire import CLOCK_SKEW_S

# Above a receiver's error before it has learnt the leap seconds, and below what peers tolerate.
GPS_DOUBT_S = CLOCK_SKEW_S / 2
# A change of this much against the uptime shows that the system's clock has been set.
STEP_S = 2.0
SAVE_EVERY_S = 600.0
# GPS counts weeks modulo 1,024, and receivers and gpsd guess the rest wrongly in both directions.
ROLLOVER_S = 1024 * WEEK_S
# A clock that was restored at boot is behind by as long as the board was off, which is less.
LONGEST_OFF_S = 52 * WEEK_S

Source = Literal["system", "gps", "last known"]


def uptime() -> float:
    """Seconds that no setting of the clock changes, and that go on while the board sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Clock(Duty):
    def __init__(
        self,
        context: Context,
        system: Callable[[], float] = time.time,
        elapsed: Callable[[], float] = uptime,
    ) -> None:
        super().__init__(context)
        self._system = system
        self._elapsed = elapsed
        self._saved = context.state.table("clock", float)
        self._earliest = context.federation.schedule.starts_at - CLOCK_SKEW_S
        last_known, now = self._saved.get("last_known", self._earliest), elapsed()
        # Each of these is the moment at which the uptime was zero, by one source.
        self._origin = last_known - now
        self._gps_origin: float | None = None
        self._unset_origin = system() - now if system() < last_known - STEP_S else None
        self._source: Source = "system"
        # The origin that the GPS gives, and the uptime since which it has kept to that.
        self._heard: tuple[float, float] | None = None

    def _is_set(self, system: float) -> bool:
        return self._unset_origin is None and system >= self._earliest

    def now(self) -> float:
        elapsed = self._elapsed()
        origin = self._system() - elapsed
        if self._unset_origin is not None and abs(origin - self._unset_origin) > STEP_S:
            self._unset_origin = None
        source: Source = "last known"
        if self._gps_origin is not None and abs(origin - self._gps_origin) > GPS_DOUBT_S:
            source, self._origin = "gps", self._gps_origin
        elif self._is_set(origin + elapsed):
            source, self._origin = "system", origin
        if source != self._source:
            self._source = source
            self.context.log.warning("its time now comes from: %s", source)
        return self._origin + elapsed

    def date(self, at_uptime: float) -> float:
        """By the clock as it is now, so a jump since then changes no duration."""
        self.now()
        return self._origin + at_uptime

    def hear_gps(self, gps_time: float, at_uptime: float) -> None:
        origin = self._earliest + (gps_time - self._earliest) % ROLLOVER_S - at_uptime
        system = self._system()
        latest = system + LONGEST_OFF_S if self._is_set(system) else self.now() + ROLLOVER_S / 2
        if origin + at_uptime > latest:
            return
        # Lines that have waited in a buffer come faster than their times rise.
        if self._heard is None or abs(origin - self._heard[0]) > STEP_S:
            self._heard = (origin, at_uptime)
        elif at_uptime - self._heard[1] >= STEP_S:
            self._gps_origin = origin
            if abs(system - self._elapsed() - origin) <= GPS_DOUBT_S:
                self._unset_origin = None

    def on_connection(self) -> None:
        # With a network the system's clock gets set, and the last known may be the wrong one.
        self._unset_origin = None

    def save(self) -> None:
        self._saved["last_known"] = self.now()

    def tick(self) -> None:
        if abs(self.context.now - self._saved.get("last_known", 0.0)) >= SAVE_EVERY_S:
            self.save()

    def status(self) -> Mapping[str, object]:
        ahead_s = round(self.now() - self._system())
        return {"clock": {"source": self._source, "ahead_of_system_s": ahead_s}}
