"""What the car and the site tell their agents. After a kill they say all of it again."""

from contextlib import contextmanager

import msgspec

from agent.inputs.events import Reading, VisitEnded, VisitMade, VisitStarted
from common import control
from common.errors import InputError
from firmware_sim.battery.packs import AgeingPack

VISITS_PER_ROUND = 4
DAYS_PER_ROUND = 6
HOUR_S = 3600.0


class Source:
    def __init__(self, daemon):
        self._socket = daemon.folder / "control.sock"
        self._events = []
        self._next = 0
        # Every event that a daemon has ever answered, and so has promised to keep.
        self._answered = 0

    @property
    def answered(self):
        return [event for event, _ in self._events[: self._answered]]

    def add(self, *events):
        self._events += [(event, msgspec.json.encode(event)) for event in events]

    def rewind(self):
        self._next = 0

    def feed(self):
        """Whether the daemon has had everything since it last started."""
        if self._next < len(self._events):
            with unless_down(), control.connect(self._socket) as ask:
                for _, line in self._events[self._next :]:
                    ask(line)
                    self._next += 1
                    self._answered = max(self._answered, self._next)
        return self._next == len(self._events)


@contextmanager
def unless_down():
    """A daemon's refusal is still raised."""
    try:
        yield
    except InputError as error:
        if not any(words in str(error) for words in ("no daemon answers", "did not answer")):
            raise


class Life:
    """One car that charges at one site."""

    def __init__(self, rng, site, car_source, site_source):
        self._rng = rng
        self._place = {"latitude": site.latitude, "longitude": site.longitude}
        self._car, self._site = car_source, site_source
        self._pack = AgeingPack(rng.getrandbits(32))
        self.visits = []

    def live_until(self, now):
        for hours_ago in range(3 * VISITS_PER_ROUND, 0, -3):
            self._visit(now - hours_ago * HOUR_S)
        self._car.add(*self._pack.days_before(now, DAYS_PER_ROUND))
        # A label for the windows, however shallow the charges were.
        health = min(1.0, self._pack.cell.health)
        self._car.add(Reading(**self._place, charge_level=0.4, battery_health=health))
        # It trains only while it charges.
        self._car.add(self._pack.plugged_in_until(now))

    def _visit(self, started_at):
        uniform, name = self._rng.uniform, f"visit-{len(self.visits)}"
        visit = VisitMade(
            **self._place,
            kind="charger",
            arrived_at=started_at - uniform(0, 900),
            started_at=started_at,
            ended_at=started_at + uniform(1200, 3000),
            amount=uniform(8, 40),
            charge_level=uniform(0.1, 0.6),
            temperature_c=uniform(-5, 30),
            speed_kmh=uniform(10, 90),
        )
        self.visits.append(visit)
        self._car.add(visit)
        self._site.add(
            VisitStarted(visit=name, at=started_at),
            VisitEnded(visit=name, at=visit.ended_at, amount=visit.amount / 0.92),
        )
