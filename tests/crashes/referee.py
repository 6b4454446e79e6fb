"""Holds what the daemons have stored against what was seen on the wire, and what they were told."""

from collections import Counter

from agent.audit.accountant import steps_within
from agent.battery.trainee import KEPT_WINDOWS, Window
from agent.inputs.events import VisitEnded, VisitMade
from agent.station.receipts import StationVisit
from agent.vehicle.alignment import CarVisit
from agent.vehicle.delivery import Participation
from agent.vehicle.history import REMEMBERED_VISITS
from common import wire
from common.receipts import visit_identifier
from common.schedule import oldest_period_in
from tests.crashes.plan import BATTERY_EPSILON
from tests.crashes.victim import fingerprint


class ViolationError(AssertionError):
    pass


def require(holds, violation):
    if not holds:
        raise ViolationError(violation)


class Referee:
    def __init__(self, schedule, opener, visits, car_id, station_id):
        """`visits` is the list of those made, which goes on growing."""
        self._schedule = schedule
        self._opener = opener
        self._visits = visits
        self._car_id, self._station_id = car_id, station_id
        # All from the wire.
        self.sendings = 0
        self.digests = {}
        self.round_of_visit = {}
        self.round_of_update = {}
        self.steps_sent = Counter()
        self._steps_stored = {}

    def _period(self, visit):
        return self._schedule.period(visit.ended_at)

    def _identifier(self, visit):
        return visit_identifier(self._station_id, visit.started_at, visit.amount)

    def see(self, uploads):
        """`uploads` are all that have passed the broker so far."""
        for upload in uploads[self.sendings :]:
            self.sendings += 1
            number, digest = upload.round, wire.digest(self._car_id, upload)
            if number not in self.digests:
                self.digests[number] = digest
                self._see_visits(upload)
                if upload.battery is not None:
                    self._see_update(upload)
            require(self.digests[number] == digest, f"round {number} has two different uploads")

    def _see_visits(self, upload):
        number = upload.round
        live = [v for v in self._visits if oldest_period_in(number) <= self._period(v) <= number]
        used = self._opener.visits_in(upload, live)
        require(used is not None, f"round {number}'s upload holds a visit that was not made")
        for visit in used:
            before = self.round_of_visit.get(visit)
            require(before is None, f"a visit was used in round {before}, and again in {number}")
            self.round_of_visit[visit] = number

    def _see_update(self, upload):
        number, training = upload.round, self._opener.training_in(upload)
        require(training is not None, f"round {number}'s battery update came from no training")
        before = self.round_of_update.setdefault(training["update"], number)
        require(before == number, f"round {before}'s battery update left again in round {number}")
        for window in training["windows"]:
            self.steps_sent[window] += training["steps"]
        most = max(self.steps_sent.values())
        require(most <= steps_within(BATTERY_EPSILON), f"a window has had {most} steps")

    def check_car(self, records, answered, *, has_sent_all=False):
        """The records must be no older than what has been seen of the wire."""
        stored = {each.round: each.digest for each in records.of("rounds", Participation)}
        for number, digest in self.digests.items():
            require(
                stored.get(number) == digest, f"round {number}'s upload left, and is not stored"
            )

        visits = {each.identifier: each for each in records.of("visits", CarVisit)}
        made = [event for event in answered if isinstance(event, VisitMade)]
        for visit in made[-REMEMBERED_VISITS // 2 :]:
            require(kept := visits.get(self._identifier(visit)), "the car has lost a visit")
            if (number := self.round_of_visit.get(visit)) is not None:
                require(kept.spent_in == number, f"a visit of round {number} is not marked spent")

        windows = records.of("battery_windows", Window)
        steps = {fingerprint(each.signals): each.steps for each in windows}
        require(len(steps) == len(windows), "a window is held twice, and so has two budgets")
        if len(windows) < KEPT_WINDOWS:
            require(steps.keys() >= self._steps_stored.keys(), "the car has lost a window")
            require(steps.keys() >= self.steps_sent.keys(), "a window that was used is not stored")
        for window, count in steps.items():
            require(count >= self._steps_stored.get(window, 0), "a window's spent steps went down")
            # An update is charged before it leaves, so the car may be one ahead of the wire.
            sent = self.steps_sent[window]
            is_right = count == sent if has_sent_all else count >= sent
            require(is_right, f"a window has had {sent} steps, and {count} are stored")
        self._steps_stored = steps

    def check_station(self, records, answered):
        held = Counter(i for each in records.of("visits", StationVisit) for i in each.identifiers)
        require(set(held.values()) <= {1}, "the station holds a visit twice")
        ended = self._visits[: sum(isinstance(event, VisitEnded) for event in answered)]
        # It lets go of older ones.
        oldest = oldest_period_in(self._period(self._visits[-1])) if self._visits else 0
        for visit in (each for each in ended if self._period(each) >= oldest):
            require(self._identifier(visit) in held, "the station has lost a visit")
