"""A car, its zone's cloudlets and the stations, over a real broker."""

import asyncio
from functools import partial

import pytest
from msgspec.structs import replace

from agent.config import PrivacyDemands
from agent.inputs.events import ClaimStation, Reading, Recommend, VisitStarted
from agent.vehicle.core import VehicleCore
from common.errors import InputError
from common.ledger.messages import Notice
from common.ledger.transactions import AddSites, Revoke
from common.members import Place
from common.messages import Claims, ListRequest, Offer, ZoneChanges, ZoneList
from common.packed_offers import pack, tag_of
from common.wire import kind_of
from common.zoning import plan_zones
from firmware_sim.town import CENTRE
from tests.support.federation import TOWN, Bench, running_fleet, signed
from tests.support.tap import publishes, tapped

READING = Reading(latitude=CENTRE[0], longitude=CENTRE[1], charge_level=0.2, fuel_level=0.3)


def listing(offers):
    return ZoneList("zone-1", 1, pack(offers))


def server_of(core):
    (topic,) = (topic for topic in core.topics() if kind_of(topic) == ZoneChanges.KIND)
    return topic.rsplit("/", 1)[1]


async def test_the_whole_list_comes_once_then_changes_only_and_nothing_when_unwanted(
    founding, broker, tmp_path
):
    async with (
        tapped(broker) as (tap, connections),
        running_fleet(founding, tap, tmp_path) as fleet,
    ):
        received = next(each for each in connections if each.member == "vehicle-01").received
        assert len((await fleet.ranked_list(0, READING)).ranked) == 6
        for _ in range(15):
            await fleet.stage.tick()
        kinds = [kind_of(topic) for topic, _ in publishes(received)]
        # Its first question may reach a cloudlet that has yet to hear the others' heartbeats.
        assert sorted(kinds[: kinds.index("list")]) in (
            ["notice"] * 4 + ["sync"] * n for n in (1, 2)
        )
        assert kinds[kinds.index("list") :] == ["list"] + ["changes"] * 16
        lists = list(publishes(received))[kinds.index("list") :]
        assert sum(len(payload) > 500 for _, payload in lists) == 3
        later = fleet.stage.shells["vehicle-01"].handle(Recommend())
        assert max(entry.age_s for entry in later.ranked) <= 70

        fleet.stage.now += 901
        await fleet.stage.tick()
        size = len(received)
        await fleet.stage.tick()
        assert len(received) == size


async def test_a_request_may_wait_for_a_live_list_and_offline_gets_the_cache_after_that(
    founding, mosquitto, tmp_path
):
    async with running_fleet(founding, mosquitto.start(), tmp_path) as fleet:
        for _ in range(2):
            await fleet.stage.tick()
        shell = fleet.stage.shells["vehicle-01"]
        patient = Recommend(reading=READING, wait_s=60)
        async with asyncio.timeout(50):
            lists = await asyncio.gather(shell.answer(patient), shell.answer(patient))
        assert [(each.live, len(each.ranked)) for each in lists] == [(True, 6)] * 2

        mosquitto.kill()
        while shell.network.links:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        hasty, steps = replace(patient, wait_s=0.1), shell.steps
        lists = await asyncio.gather(shell.answer(hasty), shell.answer(hasty))
        assert [(each.live, len(each.ranked)) for each in lists] == [(False, 6)] * 2
        # The two do not keep waking each other.
        assert shell.steps - steps < 10


async def test_a_car_fails_over_drops_a_dead_station_and_uses_its_cache_offline(
    founding, broker, tmp_path
):
    async with running_fleet(founding, broker, tmp_path) as fleet:
        stage, car = fleet.stage, fleet.vehicles[0]
        await fleet.ranked_list(0, READING)
        await stage.stop(first := server_of(car), "station-1")
        for _ in range(18):
            await stage.tick()
        ranked = stage.shells["vehicle-01"].handle(Recommend())
        assert (ranked.live, len(ranked.ranked)) == (True, 5)
        assert server_of(car) != first

        await stage.stop(*stage.shells)
        stage.now += 3600
        stage.start("vehicle-01", partial(VehicleCore, car=TOWN.cars[0], demands=PrivacyDemands()))
        stage.shells["vehicle-01"].handle(READING)
        cached = stage.shells["vehicle-01"].handle(Recommend())
        assert (cached.live, len(cached.ranked)) == (False, 6)
        assert min(entry.age_s for entry in cached.ranked) >= 3600


async def test_a_claim_sends_the_next_car_elsewhere(founding, broker, tmp_path):
    async with running_fleet(founding, broker, tmp_path) as fleet:
        reading = replace(READING, fuel_level=1.0)
        best = (await fleet.ranked_list(0, reading)).ranked[0]
        site = fleet.stage.shells[best.station_id]
        for port in range(site.core.site.banks[best.bank].ports - 1):
            site.handle(VisitStarted(visit=str(port), at=fleet.stage.now, bank=best.bank))
        assert (await fleet.ranked_list(2, reading)).ranked[0].station == best.station

        fleet.stage.shells["vehicle-01"].handle(ClaimStation(station=best.station_id))
        await fleet.stage.settle()
        # The next car sets off a few minutes behind.
        for _ in range(30):
            await fleet.stage.tick()
        waits = [
            next(
                e.wait_min
                for e in (await fleet.ranked_list(car, reading)).ranked
                if e.station == best.station
            )
            for car in (0, 2)
        ]
        assert waits[0] == 0
        assert waits[1] > 10


@pytest.fixture
def asking(founding):
    car = Bench(founding, "vehicle-01")
    car.handle(READING)
    car.handle(Recommend())
    return car


def an_offer(founding, at, sender="station-1"):
    station = Bench(founding, "station-1")
    station.tick()
    return signed(founding, sender, station.take(Offer)[0], at)[1]


def test_a_cloudlet_cannot_alter_an_offer(founding, asking):
    offer = an_offer(founding, asking.now)
    asking.receive(server_of(asking.core), listing((offer.replace(b"site 1", b"site 9"),)))
    assert (asking.core.dropped, asking.handle(Recommend()).ranked) == ({"forged": 1}, ())
    asking.receive(server_of(asking.core), listing((offer,)))
    assert len(asking.handle(Recommend()).ranked) == 1


def test_a_gap_in_the_changes_brings_a_request_for_the_whole_list(asking):
    server = server_of(asking.core)
    asking.receive(server, listing(()))
    asking.receive(server, ZoneChanges("zone-1", 2, pack(()), follows=1))
    assert asking.take(ListRequest) == []
    asking.receive(server, ZoneChanges("zone-1", 4, pack(()), follows=3))
    assert len(asking.take(ListRequest)) == 1


def test_a_change_is_read_against_the_offer_that_it_replaces(founding, asking):
    server = server_of(asking.core)
    old, new, newer = (an_offer(founding, asking.now - age_s) for age_s in (60, 30, 0))
    asking.receive(server, listing([old]))
    asking.receive(server, ZoneChanges("zone-1", 2, pack([new], [old]), 1, tag_of(old)))
    assert [round(entry.age_s) for entry in asking.handle(Recommend()).ranked] == [30]
    assert asking.take(ListRequest) == []
    asking.receive(server, ZoneChanges("zone-1", 3, pack([newer], [old]), 2, tag_of(old)))
    assert len(asking.take(ListRequest)) == 1


def keep_asking(car, ticks):
    for _ in range(ticks // 60):
        car.handle(READING)
        car.handle(Recommend())
        car.tick(60)


def test_decoys_go_out_while_a_stop_is_wanted_and_only_then(asking):
    keep_asking(asking, 480)
    assert len(asking.take(Claims)) > 5
    asking.tick(31)
    asking.take(Claims)
    asking.tick(200)
    assert asking.take(Claims) == []


def test_a_claim_leaves_on_a_tick_as_decoys_do(founding, asking):
    asking.receive(server_of(asking.core), listing((an_offer(founding, asking.now),)))
    asking.tick()
    assert len(asking.take(Claims)) == 1
    asking.handle(ClaimStation(station="station-1"))
    assert asking.take(Claims) == []
    asking.tick()
    assert len(asking.take(Claims)) == 1


def test_a_list_that_lacks_a_station_sends_the_car_to_another_cloudlet_once(founding, asking):
    followed = []
    for _ in range(4):
        followed.append(server := server_of(asking.core))
        asking.receive(server, listing((an_offer(founding, asking.now),)))
        asking.tick()
    assert followed[0] != followed[1] == followed[2] == followed[3]


def test_ranking_needs_a_recent_and_whole_reading(asking):
    with pytest.raises(InputError, match="fuel_level"):
        asking.handle(replace(READING, fuel_level=None))
    with pytest.raises(InputError, match="not in this car's ranked list"):
        asking.handle(ClaimStation(station="station-9"))
    asking.now += 901
    with pytest.raises(InputError, match="send a reading"):
        asking.handle(Recommend())


def test_a_cloudlets_last_will_moves_its_cars_on_at_once(asking):
    first = server_of(asking.core)
    asking.receive(first, listing(()))
    asking.receive(first, Notice(0, is_gone=True))
    assert server_of(asking.core) != first
    assert not asking.handle(Recommend()).live


def test_with_no_list_it_asks_then_tries_the_next_cloudlet_then_another_broker(ledger, asking):
    ledger.feed(asking)
    first = server_of(asking.core)
    asking.wait(1.5)
    assert [request.cloudlet for request in asking.take(ListRequest)] == [first]
    asking.wait(1)
    assert (server_of(asking.core) != first, asking.core.context.wants_another_broker) == (
        True,
        False,
    )
    asking.wait(4)
    assert asking.core.context.wants_another_broker


def test_ranking_does_not_wait_for_the_ledger_and_follows_it_when_it_comes(ledger, asking):
    def listed():
        return sorted(entry.station_id for entry in asking.handle(Recommend()).ranked)

    place = Place("station-7", "charger", *CENTRE)
    ledger.add(AddSites((place,), plan_zones(ledger.federation.atlas, [place])))
    ledger.add(ledger.token("station-7", "station")())
    offers = tuple(
        an_offer(ledger.founding, asking.now, each) for each in ("station-1", "station-7")
    )
    asking.receive(server_of(asking.core), listing(offers))
    assert (listed(), asking.core.dropped) == (["station-1"], {})
    ledger.feed(asking)
    asking.receive(server_of(asking.core), listing(offers))
    assert listed() == ["station-1", "station-7"]
    ledger.add(Revoke("station-1"))
    ledger.feed(asking)
    assert listed() == ["station-7"]
