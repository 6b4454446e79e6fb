"""What the OCPP proxy adds to a call's round trip, beside one built on the `ocpp` library."""

import asyncio
import json
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.synchronize import Event
from statistics import median, quantiles

from ocpp import messages
from websockets import ConnectionClosed
from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve

from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.proxy import SWITCH_INTERVAL_S
from agent.inputs.ocpp.relay import Relay
from agent.inputs.ocpp.reports import read_report
from benchmarks.report import print_table
from common.tasks import race
from tests.agent.inputs.ocpp.wires import free_address

ANSWER = '[3,"1",{}]'
# Readings in one MeterValues, and calls to time.
SIZES = ((1, 2000), (600, 200))
# The ways take turns, so that a busy neighbour on the host slows each alike.
TURNS = 10
CORE_POLL_S = 0.01


def meter_values(readings: int) -> str:
    sample = {"value": "123456", "measurand": "Energy.Active.Import.Register", "unit": "Wh"}
    values = [{"timestamp": "2026-01-01T12:00:00Z", "sampledValue": [sample]}] * readings
    payload = {"connectorId": 1, "transactionId": 7, "meterValue": values}
    return json.dumps([2, "1", "MeterValues", payload])


def serve_forever(handler: Callable, address: str, ready: Event) -> None:
    async def main() -> None:
        async with serve(handler, *address.split(":"), compression=None):
            ready.set()
            await asyncio.Event().wait()

    asyncio.run(main())


def back_office(address: str, _: str, ready: Event) -> None:
    async def answer(connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            async for _ in connection:
                await connection.send(ANSWER)

    serve_forever(answer, address, ready)


def library_proxy(address: str, upstream: str, ready: Event) -> None:
    """Parses, validates and serialises each message, without the library's slower executor."""
    messages.ASYNC_VALIDATION = False

    async def pass_on(source, sink) -> None:
        async for text in source:
            message = messages.unpack(text)
            message.action = "MeterValues"
            await messages.validate_payload(message, "1.6")
            await sink.send(message.to_json())

    async def join(charger: ServerConnection) -> None:
        async with connect(f"ws://{upstream}/cp", compression=None, proxy=None) as office:
            with suppress(ConnectionClosed):
                await race(pass_on(charger, office), pass_on(office, charger))

    serve_forever(join, address, ready)


def our_proxy(address: str, upstream: str, ready: Event, is_busy: bool = False) -> None:
    """The main thread stands in for the core. A busy one never gives up the interpreter's lock."""
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    inbox = Inbox()
    with Relay(OcppInput(address, f"ws://{upstream}"), inbox).running():
        ready.set()
        while True:
            for exchange in inbox.oldest(64):
                read_report(exchange.call, exchange.answer)
                inbox.finish(1)
            if is_busy and inbox.status()["chargers_connected"]:
                sum(number * number for number in range(100_000))
            else:
                time.sleep(CORE_POLL_S)


def our_busy_proxy(address: str, upstream: str, ready: Event) -> None:
    our_proxy(address, upstream, ready, is_busy=True)


@contextmanager
def started(target: Callable[[str, str, Event], None], upstream: str = "") -> Iterator[str]:
    address, ready = free_address(), multiprocessing.Event()
    process = multiprocessing.Process(target=target, args=(address, upstream, ready))
    process.start()
    try:
        if not ready.wait(60):
            raise RuntimeError(f"{target.__name__} did not start")
        yield address
    finally:
        process.kill()
        process.join()


async def round_trips_ms(address: str, call: str, count: int) -> list[float]:
    times_ms = []
    async with connect(f"ws://{address}/cp", compression=None, proxy=None) as connection:
        # Until the stand-in for the core has noticed the connection.
        await asyncio.sleep(2 * CORE_POLL_S)
        for _ in range(count + 1):
            began = time.perf_counter()
            await connection.send(call)
            answer = await connection.recv()
            times_ms.append((time.perf_counter() - began) * 1000)
            assert answer == ANSWER
    return times_ms[1:]


def run() -> None:
    rows = []
    with ExitStack() as stack:
        direct = stack.enter_context(started(back_office))
        ways = {"Direct": direct} | {
            name: stack.enter_context(started(target, direct))
            for name, target in (
                ("This proxy", our_proxy),
                ("This proxy, core computing flat out", our_busy_proxy),
                ("A proxy on the `ocpp` library", library_proxy),
            )
        }
        for readings, count in SIZES:
            call, times_ms = meter_values(readings), {name: [] for name in ways}
            for _ in range(TURNS):
                for name, address in ways.items():
                    times_ms[name] += asyncio.run(round_trips_ms(address, call, count // TURNS))
            for name, each in times_ms.items():
                added_ms = median(each) - median(times_ms["Direct"])
                rows.append((len(call), name, median(each), added_ms, quantiles(each, n=100)[-1]))
    headers = ("Call, bytes", "Way", "Median ms", "Added ms", "99th percentile ms")
    print_table("A MeterValues call and its answer, on loopback", headers, rows)
