"""What a daemon's port does when something goes wrong behind it or in front of it."""

import asyncio
import socket
import ssl
from contextlib import ExitStack, asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from agent.inputs.events import Reading
from agent.vehicle.page.api import driver_page
from common.network import Access
from common.shell import Shell
from common.storage import DiskError, open_storage
from common.web import serving
from common.web.config import WebConfig
from common.web.server import WebServer
from tests.support.federation import Bench
from tests.support.town import free_brokers


@pytest.fixture
def shell(founding, tmp_path):
    bench = Bench(founding, "vehicle-01")
    with open_storage(tmp_path / "state.sqlite", bench.federation.id, bench.member) as storage:
        yield Shell(bench.core, storage, Access({}, 60), lambda: bench.now)


@asynccontextmanager
async def client_of(shell):
    config = WebConfig(str(*free_brokers(1)))
    server = asyncio.create_task(WebServer(shell, config, driver_page).run())
    await asyncio.sleep(0)
    async with aiohttp.ClientSession(config.url) as client:
        yield client
    assert server.cancel()
    await asyncio.wait([server])


async def test_a_full_disk_is_logged_once_and_ends_the_daemon_at_its_next_step(shell, caplog):
    shell._storage._db.execute("PRAGMA query_only = 1")
    async with client_of(shell) as client:
        for _ in range(3):
            async with client.post("/api/preferences", json={"navigation": "waze"}) as answer:
                assert answer.status == 500
    assert caplog.text.count("a web request failed: DiskError") == 1
    with pytest.raises(DiskError, match="cannot be written"):
        shell.tick()


async def test_a_file_name_that_is_too_long_is_no_fault_of_the_daemons(shell):
    async with client_of(shell) as client:
        for name, status in (("driver.js", 200), ("a" * 400, 404)):
            async with client.get(f"/page/{name}") as answer:
                assert answer.status == status


async def test_metrics_count_neither_claims_nor_what_the_car_tells_its_agent(shell):
    shell.handle(Reading(latitude=56.4, longitude=-3.0, charge_level=0.2, fuel_level=0.5))
    async with client_of(shell) as client:
        for path in ("/api/recommend", "/api/claim"):
            async with client.post(path, json={}) as answer:
                assert answer.status == 200
        async with client.get("/metrics") as answer:
            text = await answer.text()
    timed = [name for name in ("recommend", "claim", "reading") if f'of="{name}"' in text]
    assert timed == ["recommend"]


async def test_connections_that_never_finish_a_handshake_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(serving, "MAX_CONNECTIONS", 3)
    monkeypatch.setattr(serving, "HANDSHAKE_S", 120)
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as held:
        async with serving.serving(
            web.Application(), listener, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ):
            *_, last = (
                held.enter_context(socket.create_connection(listener.getsockname(), 20))
                for _ in range(4)
            )
            assert await asyncio.to_thread(last.recv, 1) == b""
