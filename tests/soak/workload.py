"""What honest members do all the while: cars charge and ask for lists, and the operator revokes."""

import time
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from agent.config import StationConfig
from agent.inputs.events import VisitEnded, VisitMade, VisitStarted
from cloudletchain.operator.config import OperatorConfig
from cloudletchain.operator.desk import open_desk
from common.config import load_config
from common.errors import InputError
from common.ledger.transactions import Revoke
from tests.crashes.sources import Source, unless_down
from tests.soak.plan import CARS, STATIONS
from tests.support.town import NEAR_STATIONS

TICKS_PER_VISIT = 20
ORDER_EVERY_S = 5.0
ORDER_TIMEOUT_S = 20.0


class Order(NamedTuple):
    sent_at: float
    took_s: float
    # None if it was not final in time, and so is not acknowledged.
    id: str | None


def give_orders(town, orders, is_over):
    """Each cancels a token, which also makes every broker reload its access list."""
    with open_desk(load_config(town.operator, OperatorConfig), ORDER_TIMEOUT_S) as desk:
        for number in count():
            sent_at, final = time.time(), None
            with suppress(InputError):
                (final,) = desk.submit([Revoke(f"token-{number}")])
            orders.append(Order(sent_at, time.time() - sent_at, final))
            if is_over.wait(ORDER_EVERY_S):
                return


class Traffic:
    """An event that has been answered is never sent again, which would hide its loss."""

    def __init__(self, town, rng):
        self.sources = {member: Source(town[member]) for member in (*CARS, *STATIONS)}
        self._town = town
        self._rng = rng
        self._sites = {s: load_config(town[s].config, StationConfig).site for s in STATIONS}
        self._every_s = TICKS_PER_VISIT * town.federation.schedule.tick_s
        self._visited_at = time.time()

    def _visit(self, car, started_at):
        station, uniform = self._rng.choice(STATIONS), self._rng.uniform
        site, name = self._sites[station], f"{car} at {started_at}"
        visit = VisitMade(
            latitude=site.latitude,
            longitude=site.longitude,
            kind="charger",
            arrived_at=started_at - uniform(0, 900),
            started_at=started_at,
            ended_at=started_at + uniform(1.1, 0.9 * self._every_s),
            # Visits this close together are told apart by their amounts alone, so only a few are.
            amount=10 ** uniform(0, 3.9) if uniform(0, 1) < 0.1 else 20.0,
            charge_level=uniform(0.1, 0.6),
        )
        self.sources[car].add(visit)
        self.sources[station].add(
            VisitStarted(visit=name, at=started_at),
            VisitEnded(visit=name, at=visit.ended_at, amount=visit.amount / 0.92),
        )

    def feed(self):
        while time.time() >= self._visited_at + self._every_s:
            for car in CARS:
                self._visit(car, self._visited_at)
            self._visited_at += self._every_s
        for source in self.sources.values():
            source.feed()

    def has_live_list(self, car):
        with unless_down():
            answer = self._town[car].ask(type="recommend", reading=NEAR_STATIONS)
            return answer["live"] and len(answer["ranked"]) == len(STATIONS)
        return False
