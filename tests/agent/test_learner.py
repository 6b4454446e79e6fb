import pytest
from msgspec.structs import replace

from agent.inputs.events import VisitMade
from common import wire
from common.evaluations import sign_evaluation
from common.ledger import merkle
from common.ledger.transactions import AddSites
from common.members import Place
from common.messages import (
    CohortReply,
    CohortRequest,
    Query,
    QueryReply,
    Receipts,
    Upload,
    UploadStored,
)
from common.zoning import plan_zones
from tests.support.federation import NOON, Bench, small_founding
from tests.support.ledger import Ledger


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
    answers = {
        station: sign_evaluation(federation, identities[station], query.points, query.points)
        for station in stations
    }
    return QueryReply(query.reply_to, answers)


def answer(car, query, stations):
    car.receive(query.cloudlet, reply_to(car, query, stations))
    for station in stations:
        car.receive(station, Receipts(0, 1, "zone-1", 0, 1, ()))


def open_round(ledger, car, round_number):
    ledger.open_round(round_number)
    ledger.feed(car)
    car.tick(2)
    return car.take(Query)


def take_part(ledger, car, round_number):
    """Play a zone that answers every query and has no receipts. Returns the queries and uploads."""
    queries = open_round(ledger, car, round_number)
    for query in queries:
        answer(car, query, car.founding.sites)
    car.tick(2)
    return queries, car.take(Upload)[:1]


def acknowledge(car, upload, cloudlets):
    for number in cloudlets:
        digest = wire.digest(car.member, upload)
        car.receive(f"cloudlet-{number}", UploadStored(upload.round, car.member, digest))


def waiting(car):
    return car.core.learner.spent().visits_waiting


def test_a_visit_reported_twice_or_made_elsewhere_is_not_learned_from(founding, car):
    assert car.handle(a_visit(founding)) == {"kept_for_learning": False}
    assert car.handle(a_visit(founding, 1, north=0.5)) == {"kept_for_learning": False}
    assert car.core.learner.spent().visits_waiting == 1


@pytest.mark.parametrize("ending", ["too few cars", "a new key", "expiry"])
def test_a_visit_is_released_by_a_block_that_ends_its_round_unopened(ledger, car, ending):
    _, (upload,) = take_part(ledger, car, 0)
    acknowledge(car, upload, [1, 2, 3])
    assert waiting(car) == 0
    if ending == "too few cars":
        ledger.add(ledger.cohort([wire.digest(car.member, upload)], strangers=3))
    elif ending == "a new key":
        ledger.deal(*ledger.federation.roster.validators)
    car.restart()
    queries = open_round(ledger, car, 1)
    assert (len(queries), car.core.learner.spent().epsilon_all_visits) == (1, 0)


@pytest.mark.parametrize("acknowledgers", [[1, 2, 2], [1, 2, 3]])
@pytest.mark.parametrize("is_in", [True, False])
def test_once_a_cohort_is_final_only_a_proof_of_absence_releases_it(
    ledger, car, is_in, acknowledgers
):
    _, (upload,) = take_part(ledger, car, 0)
    digest = wire.digest(car.member, upload)
    acknowledge(car, upload, acknowledgers)
    ledger.add(committed := ledger.cohort([digest] if is_in else [], strangers=6))
    ledger.feed(car)
    (request,) = car.take(CohortRequest)

    others = [committed.annex[at : at + 32] for at in range(0, len(committed.annex), 32)]
    tree = merkle.Tree(others)
    gapped = tuple(each for each in tree.around(digest)[:-1] if each.entry != digest)
    for around in (gapped, merkle.Tree([bytes(32)]).around(digest)):
        car.receive("cloudlet-4", CohortReply(0, car.member, around))
    assert (waiting(car), car.core.dropped) == (0, {"forged": 2})

    cloudlet = ledger.bench(request.cloudlet)
    cloudlet.receive(car.member, request)
    car.receive(request.cloudlet, *cloudlet.take(CohortReply))
    assert (car.core.learner.rounds["0"].in_cohort, waiting(car)) == (is_in, 0 if is_in else 1)


@pytest.mark.parametrize("is_acknowledged", [True, False])
def test_otherwise_it_stays_spent_and_the_next_upload_has_the_same_size(
    ledger, car, is_acknowledged
):
    _, (first,) = take_part(ledger, car, 0)
    acknowledge(car, first, [1, 2, 3] if is_acknowledged else [])
    ledger.add(ledger.cohort([wire.digest(car.member, first)], strangers=4))
    car.restart()
    queries, (second,) = take_part(ledger, car, 1)
    assert queries == []
    assert len(second.ciphertexts) == len(first.ciphertexts)


def test_the_same_upload_is_sent_again_across_a_reboot_until_a_quorum_has_stored_it(ledger, car):
    def sent():
        ledger.feed(car)
        car.tick(4)
        return set(car.take(Upload))

    _, (upload,) = take_part(ledger, car, 0)
    car.restart()
    assert sent() == {upload}
    acknowledge(car, replace(upload, ciphertexts=b"another"), [1, 2, 3])
    acknowledge(car, upload, [1, 2])
    assert sent() == {upload}
    acknowledge(car, upload, [4])
    car.restart()
    assert (sent(), car.core.status()["outbox"]["messages"]) == (set(), 0)


def test_nothing_is_uploaded_unless_a_quorums_heartbeats_are_fresh(ledger, car):
    ledger.open_round(0)
    car.now = ledger.now
    car.receive("cloudlet-1", ledger.reply_to(car, beating=["cloudlet-1", "cloudlet-2"]))
    car.tick(70)
    assert (car.take(Query), car.take(Upload)) == ([], [])
    ledger.feed(car)
    # They go stale while it waits for relays that never answer.
    car.tick(70)
    assert (len(car.take(Query)), car.take(Upload)) == (4, [])
    ledger.feed(car)
    car.tick(2)
    assert len(car.take(Upload)) == waiting(car) == 1


def test_the_clock_alone_opens_no_round(ledger, car):
    car.now = ledger.federation.schedule.opens_at(0)
    ledger.feed(car)
    car.tick(5)
    assert (car.take(Query), car.take(Upload)) == ([], [])


def test_the_noise_follows_the_rounds_own_smallest_cohort(ledger, car):
    deviation = car.federation.share_deviation
    ledger.add(*(ledger.token(f"van-{number}")() for number in range(38)))
    take_part(ledger, car, 0)
    assert car.federation.round_terms.min_cohort == 24
    assert car.federation.share_deviation == pytest.approx(deviation * (4 / 16) ** 0.5)


def test_visits_beyond_the_cap_wait_and_the_query_has_one_size(founding, ledger, car):
    for number in range(1, 35):
        car.handle(a_visit(founding, number))
    (query,), _ = take_part(ledger, car, 0)
    assert len(query.points) == 30 * 32
    assert waiting(car) == 5


def test_with_one_cloudlet_a_visit_left_out_is_still_spent_since_it_could_be_decrypted():
    ledger = Ledger(small_founding(cloudlets=1))
    car = Bench(ledger.founding, "vehicle-01")
    car.handle(a_visit(ledger.founding))
    take_part(ledger, car, 0)
    ledger.add(ledger.cohort())
    assert take_part(ledger, car, 1)[0] == []
    assert car.core.learner.rounds["0"].in_cohort is False


def test_an_altered_or_partial_reply_brings_another_query_even_across_an_outage(
    founding, ledger, car
):
    (first,) = open_round(ledger, car, 0)
    honest = reply_to(car, first, founding.sites)
    car.receive(
        first.cloudlet,
        replace(honest, answers=honest.answers | {"station-6": honest.answers["station-1"]}),
    )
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
    ledger.feed(car)
    car.tick()
    assert car.take(Upload) == [], "it waits a tick, to hide how long the work took"
    car.tick()
    assert len(car.take(Upload)) == 1


def test_a_visit_to_a_zones_only_station_looks_like_a_visit_to_any_other(ledger):
    far = [Place(f"far-{n}", "charger", 51.5, n / 100) for n in range(40)]
    ledger.add(AddSites(tuple(far), plan_zones(ledger.federation.atlas, far)))
    zone_of = ledger.federation.zone_of
    alone = next(place for place in far if zone_of[place.id] != zone_of["station-1"])
    ledger.add(ledger.token(alone.id, "station")())
    cars, visit = [ledger.bench(f"vehicle-0{n}") for n in (1, 2)], a_visit(ledger.founding)
    cars[0].handle(visit)
    cars[1].handle(replace(visit, latitude=alone.latitude, longitude=alone.longitude))
    ledger.open_round(0)
    for car in cars:
        ledger.feed(car)
        car.tick(2)
    first, second = ([(q.zone, len(q.points)) for q in car.take(Query)] for car in cars)
    assert first == second
    assert {zone for zone, _ in first} == {zone_of[alone.id], zone_of["station-1"]}
