"""A model with absurd weights ranks badly, and stops nothing."""

import math

import pytest

from agent.inputs.events import ClaimStation, Reading, Recommend
from common.messages import Claims, Offer, ZoneList
from common.packed_offers import pack
from tests.support.federation import signed


@pytest.mark.parametrize("weight", [1e30, -1e30])
def test_stations_still_offer_and_cars_still_rank(ledger, weight):
    ledger.learn(0, weight)
    station, car = ledger.bench("station-1"), ledger.bench("vehicle-01")
    station.tick()
    offer, site = station.take(Offer)[-1], ledger.founding.sites["station-1"]
    reading = Reading(
        latitude=site.latitude, longitude=site.longitude, charge_level=0.2, fuel_level=0.2
    )
    car.handle(Recommend(reading=reading))
    (server,) = (topic.split("/")[-1] for topic in car.core.topics() if "/changes/" in topic)
    _, payload = signed(ledger.founding, "station-1", offer, car.now)
    car.receive(server, ZoneList(offer.zone, 1, pack((payload,))))
    (entry,) = car.handle(Recommend()).ranked
    assert (offer.model_round, math.isfinite(entry.total_cost)) == (0, True)
    car.handle(ClaimStation(station="station-1"))
    car.tick()
    assert car.take(Claims)
