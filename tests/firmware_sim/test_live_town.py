"""The town behind `demo --serve`, on a simulated clock."""

import pytest

from agent.inputs.events import ClaimStation, Reading, Recommend
from common.geo import distance_km
from firmware_sim.demo.live import LiveTown
from firmware_sim.town import CENTRE, generate_town
from tests.support.federation import running_fleet, small_founding

TOWN = generate_town(seed=4, days=7, cars=5, chargers=3, forecourts=1)
START = Reading(latitude=CENTRE[0], longitude=CENTRE[1], charge_level=0.2, fuel_level=0.25)


@pytest.fixture
async def fleet(broker, tmp_path):
    async with running_fleet(small_founding(TOWN, cloudlets=1), broker, tmp_path, TOWN) as fleet:
        yield fleet


def pass_time_until(town, stage, is_done):
    for _ in range(3 * 120):
        stage.now += 30
        town.move()
        if is_done():
            return
    pytest.fail("it never happened")


def claim(town, kind):
    best = next(each for each in town.car.handle(Recommend()).ranked if each.kind == kind)
    town.car.handle(ClaimStation(station=best.station_id))
    return best


async def test_visits_come_and_go_and_the_car_follows_its_claims(fleet):
    town, stage, car = LiveTown(fleet, START, seed=1), fleet.stage, fleet.vehicles[0]
    await town.warm_up()

    def running():
        return [station.status()["running_visits"] for station in fleet.stations]

    at_first, waiting_at_first = running(), car.learner.spent().visits_waiting
    assert sum(at_first) > 0
    charger = claim(town, "charger")
    await stage.run_until("the claim", lambda: any(s.status()["claims"] for s in fleet.stations))
    pass_time_until(town, stage, lambda: car.adviser.reading.charge_level > 0.3)
    assert distance_km(car.adviser.reading, charger) < 0.001

    # A new claim cuts the charge short.
    pump = claim(town, "fuel")
    pass_time_until(town, stage, lambda: car.adviser.claimer.chosen is None)
    reading = car.adviser.reading
    assert distance_km(reading, pump) < 0.001
    assert (reading.fuel_level, reading.charge_level < 0.4) == (pytest.approx(1), True)
    assert car.learner.spent().visits_waiting == waiting_at_first + 2
    pass_time_until(town, stage, lambda: distance_km(car.adviser.reading, pump) > 0.2)
    pass_time_until(town, stage, lambda: any(map(int.__lt__, running(), at_first)))
    pass_time_until(town, stage, lambda: any(map(int.__gt__, running(), at_first)))
