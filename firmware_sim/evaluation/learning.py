"""The weekly rounds of a replay, with plain integers in place of ciphertexts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cloudlet.rounds.opening import next_model
from common.crypto.paillier import MIN_KEY_BITS, generate_key
from common.federation import FORGETTING
from common.model import privacy
from common.model.layout import Integers, Layout
from common.model.published import REFERENCE_MODEL, Model, theta_of
from common.model.schema import Floats, Schema, station_schema
from common.model.solver import Objective, Solver
from common.schedule import Schedule
from common.site import Kind


class Joined(NamedTuple):
    """One of the fleet's visits, as the car and the station each have it."""

    car: int
    kind: Kind
    identifier: bytes
    car_row: Floats
    station_row: Floats


@cache
def _layout() -> Layout:
    """The key only sets how slots are packed."""
    return Layout(station_schema(), generate_key(MIN_KEY_BITS)[0])


def records_of(schema: Schema, visits: Sequence[Joined], *, clipped: bool) -> Floats:
    """Clipped, they are in fixed point too."""
    records = np.zeros((len(visits), schema.width))
    for record, visit in zip(records, visits, strict=True):
        for party, row in (("vehicle", visit.car_row), (visit.kind, visit.station_row)):
            record[schema.columns[party]] = schema.fixed_point(party, row) if clipped else row  # type: ignore[index,arg-type]
    return records


class Untrained:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.schema = station_schema()
        self.round, self.theta = REFERENCE_MODEL, self.schema.reference
        self._visits: defaultdict[int, list[Joined]] = defaultdict(list)
        self._locks: Counter[bytes] = Counter()
        self._next_round = 0

    def add(self, ended_at: float, identifiers: set[bytes], visit: Joined | None) -> None:
        """`identifiers` are those under which the station locks it. A walk-in's count too."""
        self._locks.update(identifiers)
        if visit is not None and visit.identifier in identifiers:
            self._visits[self.schedule.period(ended_at)].append(visit)

    def advance(self, now: float) -> None:
        """A round's model comes only once its uploads have closed."""
        while self.schedule.settles_at(self._next_round) <= now:
            number, self._next_round = self._next_round, self._next_round + 1
            if (theta := self._learn(number, self._visits.pop(number, []))) is not None:
                self.round, self.theta = number, theta

    def _learn(self, number: int, visits: list[Joined]) -> Floats | None:
        return None


class Pooled(Untrained):
    """In the clear: with no cap, clipping, noise or forgetting."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule)
        self._sums = np.zeros((self.schema.width,) * 2)

    def _learn(self, number: int, visits: list[Joined]) -> Floats:
        records = records_of(self.schema, visits, clipped=False)
        self._sums += records.T @ records
        return Objective(self.schema, self._sums, noise_variance=0.0).newton_step()


@dataclass(frozen=True)
class _Rules:
    """As `init` sets them, with four cloudlets."""

    schema: Schema
    layout: Layout
    share_deviation: float
    forgetting: float = FORGETTING
    solver: Solver = "newton"


class Private(Untrained):
    """Every car uploads in every round. Its noise is seeded, as it protects nothing here."""

    def __init__(self, schedule: Schedule, cars: int, seed: int) -> None:
        super().__init__(schedule)
        terms = privacy.default_terms()
        terms = replace(terms, min_cohort=max(terms.min_cohort, cars // 2))
        deviation = privacy.share_deviation(self.schema, terms, committee_faults=1)
        self._rules = _Rules(self.schema, _layout(), deviation)
        self._max_visits = terms.max_visits
        self._cars = cars
        self._rng = np.random.default_rng(seed)
        self._model: Model | None = None

    def slots_of(self, visits: Sequence[Joined]) -> Integers:
        """The cohort's sums before noise. A visit whose identifier is shared opens no receipt."""
        by_car = defaultdict(list)
        for visit in visits:
            by_car[visit.car].append(visit)
        newest = (visit for each in by_car.values() for visit in each[-self._max_visits :])
        matched = [visit for visit in newest if self._locks[visit.identifier] == 1]
        records = records_of(self.schema, matched, clipped=True)
        return self._rules.layout.plain_slots(records.astype(np.int64))

    def _learn(self, number: int, visits: list[Joined]) -> Floats:
        deviations = self._rules.layout.slot_deviations(self._rules.share_deviation)
        shares = np.rint(self._rng.standard_normal((self._cars, len(deviations))) * deviations)
        slots = self.slots_of(visits) + shares.astype(np.int64).sum(axis=0)
        self._model = next_model(self._rules, self._model, number, self._cars, slots)
        return theta_of(self.schema, self._model)
