"""Road distances from an OSRM server, and the estimate whenever it fails."""

import asyncio
import threading
from contextlib import asynccontextmanager

import msgspec
import pytest

from agent.config import RoadsConfig
from agent.inputs.events import Plan, Reading, Recommend
from agent.inputs.site.health import InputHealth
from agent.vehicle import osrm
from agent.vehicle.roads import Drive, Question, Roads
from common.control import Status
from common.errors import InputError
from common.web.health import problems_in
from tests.support.federation import TOWN, running_fleet, small_founding
from tests.support.osrm import Osrm, table

HERE = Reading(latitude=56.47, longitude=-2.98, charge_level=0.2, fuel_level=0.25)
SITES = len(TOWN.sites)
NEVER = threading.Event()


def north(km):
    return msgspec.structs.replace(HERE, latitude=HERE.latitude + km / 111.2)


@asynccontextmanager
async def asking(shell, server, timeout_s=60):
    task = asyncio.create_task(osrm.Osrm(RoadsConfig(server.url, timeout_s=timeout_s), shell).run())
    await asyncio.sleep(0)
    yield
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def settled(shell, reading):
    async with asyncio.timeout(50):
        return await shell.answer(Recommend(reading=reading, wait_s=60))


def drives(result):
    return {each.station_id: (each.distance_km, each.drive_min) for each in result.ranked}


async def test_roads_replace_the_estimate_and_every_fault_falls_back(broker, tmp_path, caplog):
    faults = {
        "status 400": lambda _: (400, b'{"code": "TooBig"}'),
        "status 302": lambda _: (302, b""),
        "no answer within 0.05 s": lambda _: (NEVER.wait(5), b""),
    }
    nonsense = (
        (200, b"<html>"),
        (200, b" " * 2**21),
        table([0, 1], [0, 1]),
        table([1e300] * (SITES + 1), [1] * (SITES + 1)),
    )
    cases = [*faults.items(), *(("not an OSRM table", lambda _, r=each: r) for each in nonsense)]
    async with running_fleet(small_founding(cloudlets=1), broker, tmp_path) as fleet:
        estimated = await fleet.ranked_list(0, HERE)
        shell = fleet.stage.shells["vehicle-01"]
        assert (estimated.roads, len(estimated.ranked)) == ("estimated", SITES)
        shell.core.add(gps := InputHealth(shell.core.context, "gps"))
        gps.failed("it is unplugged")
        with Osrm() as server:
            for cause, server.answer in cases:
                caplog.clear()
                async with asking(shell, server, 0.05 if "0.05" in cause else 60):
                    result = await settled(shell, HERE)
                assert (result.roads, drives(result)) == ("estimated", drives(estimated))
                assert cause in caplog.text
                assert "56.4" not in caplog.text
                of_gps, of_roads = sorted(problems_in(shell.handle(Status())))
                assert (of_gps, cause in of_roads) == ("gps: it is unplugged", True)

            # One has no road to it, and one lies off the server's map.
            cells, snapped = [0, None, *[600] * (SITES - 1)], [3, 3, 900, *[3] * (SITES - 2)]
            server.answer = lambda _: table(cells, cells, snapped)
            async with asking(shell, server):
                result = await settled(shell, HERE)
        assert (result.roads, result.excluded) == ("routed", {"no road": 1})
        by_road = {station for station, drive in drives(result).items() if drive == (0.6, 10)}
        (off_map,) = drives(result).keys() - by_road
        assert drives(result)[off_map] == drives(estimated)[off_map]

        with pytest.raises(InputError, match="a plan needs `charge_level`"):
            fleet.stage.shells["vehicle-02"].handle(Recommend(plan=Plan(56.47, -2.98)))


def test_a_table_is_refreshed_as_the_car_moves_and_given_up_when_it_is_far():
    roads, asked, known = Roads(), [], {"a": Drive(1, 2)}
    roads.ask = lambda question: asked.append(question) is None
    roads.answer(Question(HERE, {"a": HERE}, 0), known)

    def at(km, now=0, stations="a"):
        asked.clear()
        return (*roads.drives(Question(north(km), dict.fromkeys(stations, HERE), now)), len(asked))

    assert at(0.05) == (known, "routed", 0)
    assert at(0.3) == at(0, now=301) == (known, "routed", 1)
    assert at(0.6) == at(0, stations="ab") == ({}, "pending", 1)


def test_a_plan_nearby_does_not_replace_the_cars_own_drives():
    roads, own, planned = Roads(), {"a": Drive(1, 2)}, {"a": Drive(9, 20)}
    roads.ask = lambda _: True
    here, across_the_river = (Question(each, {"a": HERE}, 0) for each in (HERE, north(0.4)))
    roads.answer(here, own)
    roads.answer(across_the_river, planned)
    assert [roads.drives(each)[0] for each in (here, across_the_river)] == [own, planned]


def test_a_position_never_travels_in_the_clear():
    with pytest.raises(ValueError, match="needs https"):
        RoadsConfig("http://router.example.org")
