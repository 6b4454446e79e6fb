"""Which zones a car follows as it moves and plans, and what becomes of its claim."""

import pytest
from msgspec.structs import replace

from agent.inputs.events import ClaimStation, Plan, Reading, Recommend
from common import claims
from common.ledger.transactions import AddSites
from common.members import Place
from common.messages import Claims, Offer, ZoneChanges, ZoneList
from common.packed_offers import pack
from common.wire import kind_of
from common.zoning import plan_zones
from firmware_sim.town import CENTRE
from tests.support.federation import Bench, signed

HOME = Reading(latitude=CENTRE[0], longitude=CENTRE[1], charge_level=0.2, fuel_level=0.3)
FAR = replace(HOME, latitude=-30.0, longitude=140.0)


def servers_by_zone(car):
    followed = (topic for topic in car.core.topics() if kind_of(topic) == ZoneChanges.KIND)
    return dict(topic.split("/")[-2:] for topic in followed)


def plan_from(place):
    return Recommend(plan=Plan(place.latitude, place.longitude, 0.3, 0.3))


@pytest.fixture
def car(ledger):
    """At home with an offer from station-1. The zones around `FAR` do not include its zone."""
    near = [Place(f"near-{n}", "charger", *CENTRE) for n in range(2)]
    far = [Place(f"station-far-{n}", "charger", FAR.latitude, 140 + n / 100) for n in range(100)]
    for places in (near, far):
        ledger.add(AddSites(tuple(places), plan_zones(ledger.federation.atlas, places)))
    ledger.add(ledger.token("station-far-0", "station")())
    car, station = Bench(ledger.founding, "vehicle-01"), Bench(ledger.founding, "station-1")
    ledger.feed(car)
    car.handle(Recommend(reading=HOME))
    station.tick()
    _, offer = signed(ledger.founding, "station-1", station.take(Offer)[0], car.now)
    car.receive(servers_by_zone(car)["zone-1"], ZoneList("zone-1", 1, pack((offer,))))
    return car


def minutes_told_to_the_station(car):
    federation, identities = car.federation, car.founding.identities
    opened = (
        claims.open_claim(federation, identities["station-1"].sealing_key, sealed)
        for each in car.take(Claims)
        for sealed in claims.unwrap(
            federation, identities[each.cloudlet].sealing_key, car.member, each.wrapped
        )
    )
    return [claim.service_min for claim in opened if claim]


@pytest.mark.parametrize("then", [FAR, plan_from(FAR)], ids=["moves", "plans with no position"])
def test_a_claim_leaves_though_the_car_turns_to_other_zones_before_the_tick(car, then):
    car.handle(replace(HOME, lifetime_s=1))
    car.handle(ClaimStation(station="station-1"))
    car.now += 2
    car.handle(then)
    car.tick()
    (minutes,) = minutes_told_to_the_station(car)
    assert minutes > 0


@pytest.mark.parametrize("station", ["station-1", None])
def test_a_zone_is_left_after_a_minute_whether_or_not_it_holds_a_claim(car, station):
    car.handle(ClaimStation(station=station))
    for is_followed in (True, True, False):
        car.handle(FAR)
        assert ("zone-1" in servers_by_zone(car)) == is_followed
        car.tick(4)


def test_a_claim_that_could_not_leave_is_not_shown_as_sent(car):
    car.handle(ClaimStation(station="station-1"))
    car.core.disconnected()
    car.tick(7)
    car.handle(FAR)
    car.core.connected(car.now)
    car.tick()
    assert (minutes_told_to_the_station(car), car.core.adviser.claimer.chosen) == ([], None)


def test_two_plans_do_not_take_each_others_zones(car):
    car.now += 901
    car.handle(plan_from(FAR))
    far = set(servers_by_zone(car))
    assert "zone-1" not in far
    car.handle(plan_from(HOME))
    assert set(servers_by_zone(car)) >= far | {"zone-1"}


def test_a_withdrawal_leaves_after_the_lists_have_lapsed(car):
    # Far enough for the claim to outlast them.
    car.handle(replace(HOME, latitude=HOME.latitude + 0.1))
    car.handle(ClaimStation(station="station-1"))
    car.tick()
    car.now += 901
    car.tick()
    assert (servers_by_zone(car), minutes_told_to_the_station(car)[0] > 0) == ({}, True)
    car.handle(ClaimStation())
    car.tick()
    assert minutes_told_to_the_station(car) == [0]
