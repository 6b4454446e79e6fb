"""Relays, back offices and chargers on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager, contextmanager

from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.relay import Relay
from firmware_sim.hardware.back_office import BackOffice
from tests.support.town import free_brokers

# Only a test that is failing waits this long.
TIMEOUT_S = 90


def free_address():
    (place,) = free_brokers(1)
    return f"{place.host}:{place.port}"


async def until(check):
    async with asyncio.timeout(TIMEOUT_S):
        while not (result := check()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result


@contextmanager
def relaying(back_office, **settings):
    """Gives its address and its inbox."""
    config, inbox = OcppInput(free_address(), back_office, **settings), Inbox()
    with Relay(config, inbox).running():
        yield config.listen, inbox


@asynccontextmanager
async def open_back_office():
    back_office = BackOffice(free_address().partition(":")[0])
    await back_office.start()
    try:
        yield back_office
    finally:
        await back_office.stop()


@asynccontextmanager
async def running(*chargers):
    tasks = [asyncio.create_task(charger.run()) for charger in chargers]
    try:
        await until(lambda: all(charger.is_connected for charger in chargers))
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@asynccontextmanager
async def raw_server():
    """Gives its address, and a queue of each connection's reader and writer."""
    connections, writers = asyncio.Queue(), []

    def accept(reader, writer):
        writers.append(writer)
        connections.put_nowait((reader, writer))

    server = await asyncio.start_server(accept, "127.0.0.1", 0, family=socket.AF_INET)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", connections
    finally:
        server.close()
        for writer in writers:
            writer.close()


@asynccontextmanager
async def raw_client(address):
    reader, writer = await asyncio.open_connection(*address.split(":"))
    try:
        yield reader, writer
    finally:
        writer.close()
