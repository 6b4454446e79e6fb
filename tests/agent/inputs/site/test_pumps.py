import ssl

import aiohttp
import pytest

from agent.inputs.site.config import PumpsInput
from agent.inputs.site.pumps import EVENTS_PER_SECOND, PumpEndpoint
from common.errors import InputError
from common.site import Bank, Product
from firmware_sim.hardware.forecourt import Forecourt
from tests.support.federation import NOON
from tests.support.town import free_brokers

BANKS = (Bank(2, (Product("e10", 1.32), Product("b7", 1.41))), Bank(1, (Product("lpg", 0.9),)))
START = {"event": "start", "pump": 1, "at": NOON - 200, "fuel": "e10"}
STOP = {"event": "stop", "pump": 1, "at": NOON - 20, "litres": 40}


class Pumps:
    def __init__(self, agent, folder):
        self.agent = agent
        self.config = PumpsInput(folder / "token", str(free_brokers(1)[0]))
        self.url = f"http://{self.config.listen}/pumps"

    async def serve(self):
        endpoint = PumpEndpoint(self.config, self.agent.site, self.agent.shell)
        self.token = self.config.token_file.read_text().strip()
        await self.agent.run(endpoint.run(), until=lambda: self.agent.status()["inputs"])

    async def post(self, event=None, authorization=None, **options):
        headers = {"Authorization": authorization or f"Bearer {self.token}"}
        async with (
            aiohttp.ClientSession() as session,
            session.post(self.url, json=event, headers=headers, **options) as reply,
        ):
            return reply.status, await reply.text()


@pytest.fixture
async def pumps(agent_for, tmp_path):
    served = Pumps(agent_for(banks=BANKS), tmp_path)
    await served.serve()
    return served


async def test_an_event_is_on_disk_when_answered_and_counts_once_however_often_it_is_sent(pumps):
    agent = pumps.agent
    assert agent.status()["inputs"] == {"pumps": {"state": "waiting", "age_s": None}}
    assert await pumps.post(START) == (204, "")
    assert agent.stored("running") == 1
    later = START | {"at": STOP["at"]}
    for event in (START, STOP, START, STOP, later, START, STOP):
        assert await pumps.post(event) == (204, "")
    agent.now += 30
    assert (agent.stored("visits"), agent.status()["running_visits"]) == (1, 1)
    assert agent.status()["inputs"]["pumps"] == {"state": "ok", "age_s": 30, "events": 8}


async def test_a_lost_stop_holds_its_pump_until_the_next_start_or_for_an_hour(pumps):
    for at in (NOON - 900, NOON - 600):
        await pumps.post(START | {"pump": 3, "fuel": "lpg", "at": at})
    assert pumps.agent.status()["running_visits"] == 1
    assert [bool(bank.waits_min) for bank in pumps.agent.offer().banks] == [False, True]
    pumps.agent.now += 3600
    assert pumps.agent.status()["running_visits"] == 0


async def test_a_bad_request_names_its_cause_and_changes_nothing(pumps):
    for request, status, cause in [
        ({"event": START, "authorization": "Bearer wrong"}, 401, "Bearer TOKEN"),
        ({"event": START, "authorization": "Bearer é"}, 401, "Bearer TOKEN"),
        ({"event": START, "authorization": f"Basic {pumps.token}"}, 401, "Bearer TOKEN"),
        ({"data": b"x" * 2000}, 413, "1024 bytes"),
        ({"data": b"{"}, 400, "truncated"),
        ({"data": b'{"event": "\xff"}'}, 400, "bad event"),
        ({"event": START | {"pump": 0}}, 400, "pump"),
        ({"event": START | {"card": "1234"}}, 400, "unknown field"),
        ({"event": START | {"pump": 4}}, 422, "no pump 4: this site has 3"),
        ({"event": START | {"pump": 3}}, 422, "does not sell e10"),
        ({"event": START | {"at": NOON + 3600}}, 422, "in the future"),
        ({"event": STOP}, 422, "not running"),
    ]:
        answer = await pumps.post(**request)
        assert (answer[0], cause in answer[1]) == (status, True), answer
    assert pumps.agent.stored("running") == 0
    assert pumps.agent.status()["inputs"]["pumps"]["refused"] == 12


async def test_a_forecourt_queues_while_the_agent_is_down_or_busy_and_loses_nothing(pumps):
    agent, times = pumps.agent, iter(range(int(NOON) - 20_000, int(NOON), 100))
    forecourt = Forecourt(pumps.url, pumps.token, lambda: next(times))
    await agent.stop()
    visits = EVENTS_PER_SECOND // 2 + 2
    for _ in range(visits):
        await forecourt.start(2, "b7")
        await forecourt.stop(2, 30.0)
    assert forecourt.queued == 2 * visits
    agent.restart()
    await pumps.serve()
    await forecourt.flush()
    assert forecourt.queued == 4
    agent.now += 1
    await forecourt.start(9, "b7")
    await forecourt.close()
    assert (forecourt.queued, agent.stored("visits")) == (0, visits)
    assert ["no pump 9" in cause for cause in forecourt.refused] == [True]


async def test_with_a_certificate_it_speaks_only_tls(agent_for, tmp_path, certified):
    pumps = Pumps(agent_for(banks=BANKS), tmp_path)
    tls_file, ca_file = certified(pumps.config.address.host)
    pumps.config = PumpsInput(pumps.config.token_file, pumps.config.listen, tls_file)
    await pumps.serve()
    with pytest.raises(aiohttp.ClientError):
        await pumps.post(START)
    pumps.url = pumps.url.replace("http", "https")
    assert await pumps.post(START, ssl=ssl.create_default_context(cafile=ca_file)) == (204, "")


async def test_the_token_is_made_private_and_a_weak_or_readable_one_is_refused(pumps):
    path, agent = pumps.config.token_file, pumps.agent
    assert (path.stat().st_mode & 0o777, len(pumps.token)) == (0o600, 43)
    with pytest.raises(InputError, match="cannot listen"):
        await PumpEndpoint(pumps.config, agent.site, agent.shell).run()
    path.write_text("secret\n")
    with pytest.raises(InputError, match="16 or more"):
        PumpEndpoint(pumps.config, agent.site, agent.shell)
    path.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        PumpEndpoint(pumps.config, agent.site, agent.shell)
