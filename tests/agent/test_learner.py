import pytest

from agent.inputs.events import VisitMade
from common import wire
from common.crypto import oprf
from common.messages import Endorsement, Model, Query, QueryReply, Receipts, Upload
from tests.support.federation import NOON, Bench


def a_visit(founding, number=0, north=0.0):
    site, at = founding.sites["station-1"], NOON - 600 * (number + 1)
    place = {"latitude": site.latitude + north, "longitude": site.longitude}
    return VisitMade(
        **place, kind="charger", arrived_at=at, started_at=at, ended_at=at + 300, amount=5
    )


@pytest.fixture
def car(founding):
    car = Bench(founding, "vehicle-01")
    car.handle(a_visit(founding))
    return car


def take_part(car, round_number):
    """Play a zone that answers every query and has no receipts. Returns the queries and uploads."""
    car.now = car.founding.federation.schedule.opens_at(round_number)
    car.tick(2)
    queries = car.take(Query)
    for query in queries:
        car.receive(
            query.cloudlet, QueryReply(query.reply_to, (oprf.padding_point() * 30, *[b""] * 5))
        )
        car.receive("station-1", Receipts(0, 1, "zone-1", 0, 1, ()))
    car.tick()
    return queries, car.take(Upload)


def endorse(car, members, uploads):
    car.now = car.founding.federation.schedule.settles_at(0)
    for number in members:
        car.receive(f"cloudlet-{number}", Endorsement(0, 1, uploads))


def test_a_visit_reported_twice_or_made_elsewhere_is_not_learned_from(founding, car):
    assert car.handle(a_visit(founding)) == {"kept_for_learning": False}
    assert car.handle(a_visit(founding, 1, north=0.5)) == {"kept_for_learning": False}
    assert car.core.learner.spent().visits_waiting == 1


def test_a_visit_is_released_only_by_a_final_cohort_that_leaves_it_out(car):
    take_part(car, 0)
    endorse(car, [1, 2], ())
    assert car.core.learner.spent().visits_waiting == 0
    endorse(car, [3], ())
    car.restart()
    queries, uploads = take_part(car, 1)
    assert (len(queries), len(uploads)) == (1, 1)


@pytest.mark.parametrize("record_seen", [True, False])
def test_otherwise_it_stays_spent_and_the_next_upload_has_the_same_size(car, record_seen):
    _, (first,) = take_part(car, 0)
    if record_seen:
        endorse(
            car,
            [1, 2, 3],
            tuple(sorted([wire.digest("vehicle-01", first), *(bytes([n]) * 32 for n in range(4))])),
        )
        assert car.core.learner.rounds["0"].in_cohort
    car.restart()
    queries, (second,) = take_part(car, 1)
    assert queries == []
    assert len(second.ciphertexts) == len(first.ciphertexts)


def test_a_restart_resends_the_same_upload_until_the_round_closes_and_never_makes_another(car):
    _, uploads = take_part(car, 0)
    schedule = car.founding.federation.schedule
    for now, expected in [
        (car.now + 60, uploads),
        (schedule.closes_at(0), []),
        (schedule.opens_at(0), []),
    ]:
        car.now = now
        car.restart()
        car.core.disconnected()
        car.core.connected(car.now)
        car.tick(3)
        assert car.take(Upload) == expected


def test_visits_beyond_the_cap_wait_and_the_query_has_one_size(founding, car):
    for number in range(1, 35):
        car.handle(a_visit(founding, number))
    (query,), _ = take_part(car, 0)
    assert len(query.points) == 30 * 32
    assert car.core.learner.spent().visits_waiting == 5


def test_silent_relays_are_each_tried_and_then_the_car_uploads_zeros(founding, car):
    car.now = founding.federation.schedule.opens_at(0)
    car.tick(62)
    assert (
        sorted(query.cloudlet for query in car.take(Query))
        == ["cloudlet-1"] * 2 + ["cloudlet-2"] * 2
    )
    assert len(car.take(Upload)) == car.core.learner.spent().visits_waiting == 1


def test_a_model_is_used_only_when_two_members_vouch_for_it(founding, car):
    schema = founding.federation.schema

    def model(round_number, weight):
        return Model(
            round_number,
            1,
            5,
            1.0,
            1.0,
            (0.0,) * schema.width**2,
            (weight,) * schema.reference.size,
        )

    car.receive("cloudlet-1", model(0, 9.0))
    car.receive("cloudlet-1", model(0, 9.0))
    car.receive("cloudlet-2", model(0, 0.1))
    assert car.core.models.model is None
    car.receive("cloudlet-3", model(0, 0.1 + 1e-12))
    car.receive("cloudlet-1", model(99, 9.0))
    car.restart()
    assert car.core.models.theta == pytest.approx(0.1)
