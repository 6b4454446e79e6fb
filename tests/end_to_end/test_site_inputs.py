"""A station's real process, beside a forecourt or an operator's server."""

import asyncio
import resource
import subprocess
import sys
import time

from msgspec.structs import replace

from common.private_files import write_private
from common.site import Bank, Product
from firmware_sim.hardware.forecourt import Forecourt
from tests.agent.inputs.site.ocpi_operator import TOKEN, Operator
from tests.agent.inputs.site.processes import agent_process
from tests.common.ocpi.documents import evse, location, session
from tests.support.processes import eventually
from tests.support.town import free_brokers


async def input_of(daemon, name, state):
    def shown():
        own = daemon.status().get("inputs", {}).get(name, {})
        return own.get("state") == state and own

    return await asyncio.to_thread(eventually, shown)


async def test_a_full_disk_ends_the_agent_and_the_pumps_event_is_taken_after_it(founding):
    member, site = next(each for each in founding.sites.items() if each[1].kind == "fuel")
    site, (listen,) = replace(site, banks=(Bank(2, (Product("e10", 1.3),)),)), free_brokers(1)
    inputs = '[inputs]\nprice_file = "prices.csv"\n'
    inputs += f'[inputs.pumps]\nlisten = "{listen}"\ntoken_file = "pump-token"\n'
    with agent_process(founding, member, site, inputs) as station:
        station.start()
        await input_of(station, "price_file", "failing")
        (station.folder / "prices.csv").write_text("fuel,price\ne10,1.459\n")
        assert (await input_of(station, "price_file", "ok"))["prices"] == {"e10": 1.459}
        await input_of(station, "pumps", "waiting")
        token = (station.folder / "pump-token").read_text()
        forecourt = Forecourt(f"http://{listen}", token, time.time)
        await forecourt.start(1, "e10")
        resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        await forecourt.start(2, "e10")
        assert (forecourt.queued, station.process.wait(60)) == (1, 2)
        assert station.logged("state.sqlite: cannot be written")

        station.start()
        await input_of(station, "pumps", "waiting")
        assert station.status()["running_visits"] == 1
        await forecourt.flush()
        await forecourt.close()
        assert (station.status()["running_visits"], forecourt.refused) == (2, [])
        assert (station.stop(), station.logged(token.strip())) == (0, 0)


async def test_an_agent_keeps_asking_until_its_operator_answers(founding):
    site = founding.sites["station-1"]
    async with Operator(location(site, evse("A"), id="other"), []).serving() as operator:
        operator.lists["sessions"] = [session("1", "A", time.time() - 60)]
        inputs = f'[inputs.ocpi]\nversions_url = "{operator.url}"\ntoken_file = "token"\n'
        inputs += 'location_id = "Yard/1"\npoll_s = 0.05\n'
        with agent_process(founding, "station-1", site, inputs) as station:
            write_private(station.folder / "token", TOKEN.encode())
            station.start()
            assert "unknown location" in (await input_of(station, "ocpi", "failing"))["fault"]
            operator.location["id"] = "Yard/1"
            assert (await input_of(station, "ocpi", "ok"))["evses"] == 1
            assert station.status()["running_visits"] == 1
            assert await asyncio.to_thread(station.stop) == 0
            assert not station.logged("Unclosed")


def test_an_agent_without_these_inputs_loads_no_http_library():
    check = "import sys, agent.station.daemon; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
