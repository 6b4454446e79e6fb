"""How far the car has gone, by its speed signal and its GPS. Times are uptimes."""

import math
from collections import deque

from agent.inputs.car.fixes import Fix
from common.geo import distance_km

# A forecourt, or a queue for a charger, is no larger. Nor is the wander of a parked receiver.
SAME_PLACE_KM = 0.15
# Its speed wanders by less than this.
STANDING_KMH = 5.0
# On the move, the way is measured in steps of this much.
HOP_KM = 0.05
# The GPS's speed takes over once the bus has given none for this long.
BUS_SPEED_S = 15.0
# The recent speed is the mean over this much driving, and is good for as long again.
RECENT_S = 600.0
MARK_EVERY_S = 30.0


class Motion:
    def __init__(self) -> None:
        self._km = 0.0
        # Taken to hold until the next word: a car that falls silent at a standstill is parked.
        self._kmh, self._at = 0.0, 0.0
        self._bus_at = -math.inf
        self._anchor: tuple[Fix, float] | None = None
        self._marks: deque[tuple[float, float]] = deque(maxlen=int(RECENT_S / MARK_EVERY_S) + 1)

    @property
    def is_standing(self) -> bool:
        return self._kmh < STANDING_KMH

    def driven_km(self, now: float) -> float:
        return self._km + self._kmh * max(0.0, now - self._at) / 3600

    def note_speed(self, kmh: float, at: float) -> None:
        self._km, self._bus_at = self.driven_km(at), at
        self._go_on(kmh, at)

    def note_fix(self, fix: Fix, at: float) -> None:
        if at - self._bus_at <= BUS_SPEED_S:
            # The wheels know better than a receiver between buildings.
            self._anchor = (fix, self._km)
            return
        anchor, anchor_km = self._anchor = self._anchor or (fix, self._km)
        kmh = fix.speed_kmh if fix.speed_kmh and fix.speed_kmh >= STANDING_KMH else 0.0
        if (hop_km := distance_km(anchor, fix)) > (HOP_KM if kmh else SAME_PLACE_KM):
            self._km = max(self._km, anchor_km + hop_km)
            self._anchor = (fix, self._km)
        self._go_on(kmh, at)

    def _go_on(self, kmh: float, at: float) -> None:
        self._kmh, self._at = kmh, at
        if not self.is_standing and (not self._marks or at - self._marks[-1][0] >= MARK_EVERY_S):
            self._marks.append((at, self._km))

    def recent_kmh(self, now: float) -> float | None:
        """Halts in traffic count, which is what makes it a sign of congestion."""
        if not self._marks or now - self._marks[-1][0] > RECENT_S:
            return None
        last_at, last_km = self._marks[-1]
        first_at, first_km = next(mark for mark in self._marks if last_at - mark[0] <= RECENT_S)
        if last_at - first_at < 2 * MARK_EVERY_S:
            return None
        return min(400.0, (last_km - first_km) / (last_at - first_at) * 3600)
