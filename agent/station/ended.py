"""The visits that have ended, remembered so that none counts twice.

One source, such as the live inputs or one import, knows its visits by name. Between sources only
the times and the amount can tell, and two visits that agree in both are taken for one.
"""

import secrets
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from agent.inputs.events import WIDEST_ZONE_S, Outcome, are_a_zone_apart
from common.site import Record
from common.state import State

REMEMBERED_VISITS = 10_000
# Logs round to the minute, and their clock is not ours.
SAME_START_S = 120.0
SAME_AMOUNT = 0.5
LONGEST_STAY_S = 48 * 3600.0
LIVE = ""

_start = attrgetter("started_at")


class Ended(Record, frozen=True, array_like=True, order=True):
    started_at: float
    ended_at: float
    amount: float
    name: str
    source: str = LIVE

    @property
    def family(self) -> tuple[bool, str]:
        """All imports name a row alike, and the live inputs have names of their own."""
        return self.source == LIVE, self.name


def _starting_within(visits: list[Ended], first: float, last: float) -> list[Ended]:
    return visits[bisect_left(visits, first, key=_start) : bisect_right(visits, last, key=_start)]


def _starting_near(visits: list[Ended], at: float, reach_s: float) -> list[Ended]:
    return _starting_within(visits, at - reach_s, at + reach_s)


class EndedVisits:
    def __init__(self, state: State) -> None:
        self._stored = state.table("ended", Ended)
        self._keys = {visit: key for key, visit in self._stored.items()}
        self._by_start = sorted(self._keys)
        self._namesakes: defaultdict[tuple[bool, str], list[Ended]] = defaultdict(list)
        for visit in self._by_start:
            self._namesakes[visit.family].append(visit)

    def _latest(self, family: tuple[bool, str], at: float) -> list[Ended]:
        """The last two to have started by then, as one may start just when the other ends."""
        namesakes = self._namesakes.get(family, [])
        after = bisect_right(namesakes, at, key=_start)
        return namesakes[max(0, after - 2) : after]

    def covers(self, name: str, at: float) -> bool:
        """Whether a live visit of this name began at this moment, or was under way."""
        return any(at == v.started_at or at < v.ended_at for v in self._latest((True, name), at))

    def has_end(self, name: str, at: float) -> bool:
        return any(visit.ended_at == at for visit in self._latest((True, name), at))

    def is_beyond_memory(self, started_at: float) -> bool:
        """It may be one that was forgotten, so it must not count."""
        is_full = len(self._by_start) >= REMEMBERED_VISITS
        return is_full and started_at <= self._by_start[0].started_at + SAME_START_S

    def refusal(self, visit: Ended, utc_offset_s: float) -> Outcome | None:
        """A log in local time that names no zone is `utc_offset_s` ahead of the live inputs."""
        if self._is_known_by_name(visit) or any(
            other.source != visit.source and abs(other.amount - visit.amount) <= SAME_AMOUNT
            for shift_s in {-utc_offset_s, 0.0, utc_offset_s}
            for other in self._at_the_time_of(visit, shift_s)
        ):
            return "already known"
        return "older than the history" if self.is_beyond_memory(visit.started_at) else None

    def _at_the_time_of(self, visit: Ended, shift_s: float) -> Iterator[Ended]:
        """A log may have the whole stay, within which a live input has only the flow."""
        start, end = visit.started_at + shift_s, visit.ended_at + shift_s
        yield from _starting_near(self._by_start, start, SAME_START_S)
        if visit.source == LIVE:
            stays = _starting_within(self._by_start, end - LONGEST_STAY_S, start)
            yield from (each for each in stays if end <= each.ended_at + SAME_START_S)
        else:
            flows = (v for v in _starting_within(self._by_start, start, end) if v.source == LIVE)
            yield from (each for each in flows if each.ended_at <= end + SAME_START_S)

    def _is_known_by_name(self, visit: Ended) -> bool:
        namesakes = self._namesakes.get(visit.family, [])
        return any(
            other.started_at < visit.ended_at and visit.started_at < other.ended_at
            for other in self._latest(visit.family, visit.ended_at)
        ) or any(
            other.source != visit.source and are_a_zone_apart(other.started_at, visit.started_at)
            for other in _starting_near(namesakes, visit.started_at, WIDEST_ZONE_S)
        )

    def add(self, visit: Ended) -> None:
        if visit in self._keys:
            return
        self._keys[visit] = key = secrets.token_hex(8)
        self._stored[key] = visit
        insort(self._by_start, visit)
        insort(self._namesakes[visit.family], visit)
        if len(self._by_start) > REMEMBERED_VISITS:
            oldest = self._by_start.pop(0)
            del self._stored[self._keys.pop(oldest)]
            self._namesakes[oldest.family].remove(oldest)
            if not self._namesakes[oldest.family]:
                del self._namesakes[oldest.family]
