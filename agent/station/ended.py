"""The visits that have ended, remembered so that none counts twice.

One source, such as the live inputs or one import, knows its visits by name. Between sources only
the start and the amount can tell, and two visits that agree in both are taken for one.
"""

import secrets
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from operator import attrgetter

from agent.inputs.events import Outcome
from common.site import Record
from common.state import State

REMEMBERED_VISITS = 10_000
# Logs round to the minute, and their clock is not ours.
SAME_START_S = 120.0
SAME_AMOUNT = 0.5
LIVE = ""

_start = attrgetter("started_at")


class Ended(Record, frozen=True, array_like=True, order=True):
    started_at: float
    ended_at: float
    amount: float
    name: str
    source: str = LIVE


class EndedVisits:
    def __init__(self, state: State) -> None:
        self._stored = state.table("ended", Ended)
        self._keys = {visit: key for key, visit in self._stored.items()}
        self._by_start = sorted(self._keys)
        self._by_name: defaultdict[tuple[str, str], list[Ended]] = defaultdict(list)
        for visit in self._by_start:
            self._by_name[visit.source, visit.name].append(visit)

    def covers(self, name: str, at: float, source: str = LIVE) -> bool:
        """Whether a visit of this name began at this moment, or was under way."""
        latest = self._latest(source, name, at)
        return latest is not None and (at == latest.started_at or at < latest.ended_at)

    def has_end(self, name: str, at: float) -> bool:
        # Not only the latest, as the next of that name may start at the same moment.
        namesakes = self._by_name.get((LIVE, name), [])
        after = bisect_right(namesakes, at, key=_start)
        return any(visit.ended_at == at for visit in namesakes[max(0, after - 2) : after])

    def is_beyond_memory(self, started_at: float) -> bool:
        """It may be one that was forgotten, so it must not count."""
        is_full = len(self._by_start) >= REMEMBERED_VISITS
        return is_full and started_at <= self._by_start[0].started_at + SAME_START_S

    def refusal(self, visit: Ended, utc_offset_s: float) -> Outcome | None:
        """A log in local time that names no zone is `utc_offset_s` ahead of the live inputs."""
        last = self._latest(visit.source, visit.name, visit.ended_at)
        is_repeat = self.covers(visit.name, visit.started_at, visit.source) or (
            last is not None and visit.started_at < last.started_at < visit.ended_at
        )
        starts = {visit.started_at + shift * utc_offset_s for shift in (-1, 0, 1)}
        if is_repeat or any(self._is_known_elsewhere(visit, start) for start in starts):
            return "already known"
        return "older than the history" if self.is_beyond_memory(visit.started_at) else None

    def add(self, visit: Ended) -> None:
        if visit in self._keys:
            return
        self._keys[visit] = key = secrets.token_hex(8)
        self._stored[key] = visit
        insort(self._by_start, visit)
        insort(self._by_name[visit.source, visit.name], visit)
        if len(self._by_start) > REMEMBERED_VISITS:
            oldest = self._by_start.pop(0)
            del self._stored[self._keys.pop(oldest)]
            namesakes = self._by_name[oldest.source, oldest.name]
            namesakes.remove(oldest)
            if not namesakes:
                del self._by_name[oldest.source, oldest.name]

    def _latest(self, source: str, name: str, at: float) -> Ended | None:
        """The last of this name to have started by then."""
        namesakes = self._by_name.get((source, name), [])
        after = bisect_right(namesakes, at, key=_start)
        return namesakes[after - 1] if after else None

    def _is_known_elsewhere(self, visit: Ended, started_at: float) -> bool:
        first = bisect_left(self._by_start, started_at - SAME_START_S, key=_start)
        after = bisect_right(self._by_start, started_at + SAME_START_S, key=_start)
        return any(
            other.source != visit.source and abs(other.amount - visit.amount) <= SAME_AMOUNT
            for other in self._by_start[first:after]
        )
