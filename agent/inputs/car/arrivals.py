"""When the car came to the place of a stop, which starts its wait. Times are uptimes."""

import math
from collections import deque

from agent.inputs.car.motion import SAME_PLACE_KM
from agent.inputs.car.signals import HOUR_S, Heard, Signals
from agent.inputs.car.stops import Stop

# A queue moves up by at least this.
CREEP_KM = 0.005
# Enough for the way up to a stop, and for the way off it until its end is known.
KEPT_HALTS = 4 * round(SAME_PLACE_KM / CREEP_KM)
# Any longer and the car was parked, or its charge was on a timer.
LONGEST_WAIT_S = 2 * HOUR_S


class Arrivals:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        # Each with the speed that the car had made on its way.
        self._halts: deque[Heard[float | None]] = deque(maxlen=KEPT_HALTS)
        self._served_at = -math.inf

    def look(self, now: float) -> None:
        motion, halts = self._signals.motion, self._halts
        has_moved = not halts or motion.driven_km(now) - halts[-1].driven_km >= CREEP_KM
        if motion.is_standing and has_moved:
            halts.append(self._signals.heard(motion.recent_kmh(now), now))

    def take(self, stop: Stop) -> Heard[float | None] | None:
        """The first halt near it. A second stop at one place has waited only since the first."""
        start, served_at = stop.start, self._served_at
        self._served_at = stop.ended_at
        for halt in self._halts:
            if start.driven_km - halt.driven_km <= SAME_PLACE_KM:
                at = max(halt.at, served_at)
                return halt._replace(at=at if 0 <= start.at - at <= LONGEST_WAIT_S else start.at)
        return None
