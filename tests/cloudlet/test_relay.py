import os

import pytest

from common.claims import wrap
from common.ledger.transactions import Revoke
from common.messages import (
    ClaimBatch,
    Claims,
    Evaluations,
    Offer,
    Query,
    QueryBatch,
    QueryReply,
    ZoneList,
)
from common.packed_offers import unpack
from common.sequences import chunks
from common.wire import verify
from tests.support.federation import Bench


@pytest.fixture
def cloudlet(founding):
    return Bench(founding, "cloudlet-1", founding.federation.schedule.opens_at(0))


def query(round_number=0, points=30):
    return Query(
        "zone-1", "cloudlet-1", round_number, os.urandom(16).hex(), os.urandom(32 * points)
    )


def test_claims_leave_in_one_shuffled_batch_a_tick_within_each_cars_quota(founding, cloudlet):
    sent = []
    for car in founding.federation.vehicles:
        for attempt in range(3):
            pair = [os.urandom(75), os.urandom(75)]
            wrapped = wrap(founding.federation, car, "cloudlet-1", pair)
            cloudlet.receive(car, Claims("zone-1", "cloudlet-1", wrapped))
            sent += pair if attempt < 2 else ()
    assert cloudlet.take(ClaimBatch) == []
    cloudlet.tick(2)
    (batch,) = cloudlet.take(ClaimBatch)
    assert sorted(batch.sealed) == sorted(sent)
    assert list(batch.sealed) != sent
    assert cloudlet.core.dropped == {"over_quota": 10}


def test_queries_are_padded_timely_and_capped_across_restarts(cloudlet):
    for each in (query(points=29), query(round_number=1), query(), query()):
        cloudlet.receive("vehicle-01", each)
    assert cloudlet.core.dropped == {"malformed": 1, "stale": 1}
    cloudlet.restart()
    cloudlet.receive("vehicle-01", query())
    assert cloudlet.core.dropped == {"over_quota": 1}


def test_each_car_gets_its_own_points_back_even_with_stations_silent(founding, cloudlet):
    queries = {car: query() for car in founding.federation.vehicles}
    for car, each in queries.items():
        cloudlet.receive(car, each)
    cloudlet.tick()
    (batch,) = cloudlet.take(QueryBatch)
    echoes = tuple(points + bytes(64) for points in chunks(batch.points, 30 * 32))
    cloudlet.receive("station-2", Evaluations("zone-1", "cloudlet-1", batch.batch, echoes))
    cloudlet.tick(6)
    replies = {reply.reply_to: reply.answers for reply in cloudlet.take(QueryReply)}
    assert replies == {
        each.reply_to: {"station-2": each.points + bytes(64)} for each in queries.values()
    }


def test_a_list_is_ranked_by_cost_and_loses_its_offers_as_they_expire(founding, cloudlet):
    cloudlet.now += 12 * 3600
    for name in founding.sites:
        station = Bench(founding, name)
        station.tick()
        cloudlet.receive(name, station.take(Offer)[0])
    cloudlet.tick(13)
    full, *_, empty = cloudlet.take(ZoneList)
    sites = [verify(founding.federation, Offer, each).message.site for each in unpack(full.offers)]
    assert [site.kind for site in sites] == ["charger"] * 4 + ["fuel"] * 2
    assert sites[4].banks[0].products[0].price < sites[5].banks[0].products[0].price
    assert unpack(empty.offers) == ()


def test_a_zone_with_no_offers_still_has_a_fresh_list(cloudlet):
    cloudlet.tick(12)
    assert [unpack(each.offers) for each in cloudlet.take(ZoneList)] == [(), ()]


def test_with_the_block_that_revokes_them_a_cars_claims_and_a_stations_offer_are_gone(ledger):
    cloudlet, station = ledger.bench("cloudlet-1"), ledger.bench("station-1")
    station.tick()
    (offer,) = station.take(Offer)
    cloudlet.receive("station-1", offer)
    cloudlet.tick()
    assert len(unpack(cloudlet.take(ZoneList)[-1].offers)) == 1
    wrapped = wrap(ledger.federation, "vehicle-01", "cloudlet-1", [bytes(75)] * 2)
    cloudlet.receive("vehicle-01", claims := Claims("zone-1", "cloudlet-1", wrapped))

    ledger.add(Revoke("station-1"), Revoke("vehicle-01"))
    ledger.feed(cloudlet)
    assert unpack(cloudlet.take(ZoneList)[-1].offers) == ()
    cloudlet.receive("station-1", offer)
    cloudlet.receive("vehicle-01", claims)
    cloudlet.tick()
    assert (cloudlet.take(ClaimBatch), cloudlet.core.dropped) == ([], {"forged": 2})
