import pytest
from msgspec.structs import replace

from agent.inputs.events import VisitMade
from common import wire
from common.evaluations import sign_evaluation
from common.messages import Endorsement, Model, Query, QueryReply, Receipts, Upload
from tests.support.federation import NOON, Bench, small_founding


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


def reply_to(car, query, stations):
    federation, identities = car.founding.federation, car.founding.identities
    answers = tuple(
        sign_evaluation(federation, identities[station], query.points, query.points)
        if station in stations
        else b""
        for station in federation.zone["zone-1"].stations
    )
    return QueryReply(query.reply_to, answers)


def answer(car, query, stations):
    car.receive(query.cloudlet, reply_to(car, query, stations))
    for station in stations:
        car.receive(station, Receipts(0, 1, "zone-1", 0, 1, ()))


def open_round(car, round_number):
    car.now = car.founding.federation.schedule.opens_at(round_number)
    car.tick(2)
    return car.take(Query)


def take_part(car, round_number):
    """Play a zone that answers every query and has no receipts. Returns the queries and uploads."""
    queries = open_round(car, round_number)
    for query in queries:
        answer(car, query, car.founding.sites)
    car.tick(2)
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
    car.tick(63)
    assert (
        sorted(query.cloudlet for query in car.take(Query))
        == ["cloudlet-1"] * 2 + ["cloudlet-2"] * 2
    )
    assert len(car.take(Upload)) == car.core.learner.spent().visits_waiting == 1


def test_with_one_cloudlet_a_visit_left_out_is_still_spent_since_it_could_be_decrypted():
    founding = small_founding(cloudlets=1)
    car = Bench(founding, "vehicle-01")
    car.handle(a_visit(founding))
    take_part(car, 0)
    endorse(car, [1], ())
    assert car.core.learner.rounds["0"].in_cohort is False
    assert take_part(car, 1)[0] == []


def test_an_altered_or_partial_reply_brings_another_query_even_across_an_outage(founding, car):
    (first,) = open_round(car, 0)
    honest = reply_to(car, first, founding.sites)
    car.receive(first.cloudlet, replace(honest, answers=(*honest.answers[:5], honest.answers[0])))
    assert car.core.dropped == {"forged": 1}
    # The station that the car visited has answered, but asking no further would show that.
    answer(car, first, ["station-1"])
    car.core.disconnected()
    car.tick(100)
    car.core.connected(car.now)
    car.tick(12)
    (second,) = car.take(Query)
    assert (second.cloudlet != first.cloudlet, second.points) == (True, first.points)
    answer(car, second, list(founding.sites)[1:])
    car.tick()
    assert car.take(Upload) == [], "it waits a tick, to hide how long the work took"
    car.tick()
    assert len(car.take(Upload)) == 1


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
