"""How far each station is: from a routing server's recent answer, or from the straight line."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from common.geo import Located, distance_km

# Assumed, in place of a road map.
ROAD_OVER_STRAIGHT_LINE = 1.3
DRIVING_SPEED_KMH = 25.0
# A table is asked for again once the car is this far from where it starts, or it is this old.
REFRESH_KM, REFRESH_S = 0.1, 300.0
# Meanwhile it serves up to here.
USABLE_KM = 0.5
# The car's own, and a few plans'.
KEPT_TABLES = 4

# `pending` is an estimate too, while the server's answer is awaited.
Source = Literal["estimated", "pending", "routed"]


class Drive(NamedTuple):
    road_km: float
    minutes: float


def drive_to(origin: Located, site: Located) -> Drive:
    road_km = ROAD_OVER_STRAIGHT_LINE * distance_km(origin, site)
    return Drive(road_km, road_km / DRIVING_SPEED_KMH * 60)


# By station. None if no road leads there. One that is missing takes the estimate.
Drives = Mapping[str, Drive | None]


class Question(NamedTuple):
    origin: Located
    stations: Mapping[str, Located]
    asked_at: float


class Roads:
    """With no `ask`, there is no server."""

    def __init__(self) -> None:
        # May drop the question. Returns whether an answer is to be expected.
        self.ask: Callable[[Question], bool] | None = None
        self._tables: deque[tuple[Question, Drives]] = deque(maxlen=KEPT_TABLES)

    def answer(self, question: Question, drives: Drives) -> None:
        self._tables.appendleft((question, drives))

    def _table_for(self, question: Question, within_km: float) -> tuple[Question, Drives] | None:
        for known, drives in self._tables:
            is_near = distance_km(known.origin, question.origin) <= within_km
            if is_near and known.stations.keys() >= question.stations.keys():
                return known, drives
        return None

    def has_answered(self, question: Question) -> bool:
        table = self._table_for(question, REFRESH_KM)
        return table is not None and abs(question.asked_at - table[0].asked_at) <= REFRESH_S

    def drives(self, question: Question) -> tuple[Drives, Source]:
        if self.ask is None or not question.stations:
            return {}, "estimated"
        is_coming = not self.has_answered(question) and self.ask(question)
        table = self._table_for(question, REFRESH_KM) or self._table_for(question, USABLE_KM)
        if table is None:
            return {}, "pending" if is_coming else "estimated"
        return table[1], "routed" if table[1] else "estimated"
