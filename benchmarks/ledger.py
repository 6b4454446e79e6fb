"""The chain among real processes and brokers: blocks, throughput, catching up, and failover."""

import asyncio
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack

import aiomqtt
import msgspec
import numpy as np

from benchmarks.measure import run_command, wall_timed
from benchmarks.product import enrol_unseen, run_invite
from benchmarks.report import figure, print_table
from common import wire
from common.config import load_identity
from common.ledger.messages import Ballot, Submission
from common.ledger.transactions import Revoke, Transaction
from tests.support.clients import certified, connect, topic
from tests.support.processes import eventually
from tests.support.town import (
    STATIONS,
    TIMEOUT_S,
    Town,
    list_server,
    restart_until,
    stations_listed,
)

BLOCKS = 100
ENROLMENTS = 10_000
KILLS = 5


async def _block_times_s(town: Town) -> list[float]:
    """From publishing a transaction until a quorum's precommits have been heard."""
    federation, seconds = town.federation, []
    operator, submit = load_identity(town.operator.with_name("key.json")), "submit/operator"
    first = town.agreed_height() + 1
    brokers = list(town.brokers.values())
    async with AsyncExitStack() as stack:
        heard: asyncio.Queue[bytes] = asyncio.Queue()
        for broker in brokers:
            client = await stack.enter_async_context(
                connect(town, certified(town, town.cloudlets[0].id), broker)
            )
            await client.subscribe(topic(town, "ballot/+"), 1)
            stack.callback(asyncio.create_task(_forward(client, heard)).cancel)
        sender = await stack.enter_async_context(connect(town, certified(town, "operator")))
        for height in range(first, first + BLOCKS):
            signed = Transaction.signed(federation.id, Revoke(f"x-{height}"), operator.signing_key)
            body, name = msgspec.msgpack.encode(Submission((signed,))), topic(town, submit)
            payload = wire.sign(federation.id, operator, name, body, time.time_ns() // 1000)
            started, voters = time.perf_counter(), set()
            await sender.publish(name, payload, 1)
            while len(voters) < federation.roster.quorum:
                _, ballot = wire.unpack(Ballot, await asyncio.wait_for(heard.get(), TIMEOUT_S))
                for tally in ballot.tallies if ballot.height == height else ():
                    if tally.phase == "precommit" and tally.block_hash is not None:
                        voters |= tally.signatures.keys()
            seconds.append(time.perf_counter() - started)
    assert town.agreed_height() == first + BLOCKS - 1
    return seconds


async def _forward(client: aiomqtt.Client, heard: asyncio.Queue[bytes]) -> None:
    async for message in client.messages:
        heard.put_nowait(message.payload)


def _chain(cloudlets: int) -> dict[str, str | float]:
    with Town(cloudlets=cloudlets) as town:
        late, *_ = town.start_cloudlets()
        past_ms = 1000 * (np.array(asyncio.run(_block_times_s(town))) - town.federation.t_pool_s)
        _, tokens = run_invite(town, 1, ENROLMENTS - 1)
        enrolling_s, height = enrol_unseen(town, tokens.values()), town.agreed_height()
        late.kill()
        verifying = run_command("ledger", "verify", late.folder / "ledger.sqlite", "--json")
        assert json.loads(verifying.output)["height"] == height
        for path in late.folder.glob("ledger.sqlite*"):
            path.unlink()
        late.start()
        _, catching_up_s = wall_timed(eventually, lambda: late.status().get("height") == height)
    return {
        f"A final block past t_pool, least / median / most of {BLOCKS}, ms": " / ".join(
            map(figure, np.percentile(past_ms, [0, 50, 100]))
        ),
        f"{ENROLMENTS:,} enrolments at once, per second": ENROLMENTS / enrolling_s,
        "From an empty ledger to that head, with start-up, s": catching_up_s,
        "`ledger verify` of it, s": verifying.wall_s,
    }


def _failover_s(town: Town, ending: signal.Signals, *, is_on_its_broker: bool) -> float:
    car = town["van-1"]
    _, server = restart_until(town, car, lambda broker, at: (broker == at) == is_on_its_broker)
    for process in (*town[server].children(), town[server].process.pid):
        os.kill(process, ending)
    _, took_s = wall_timed(eventually, lambda: list_server(car) not in (None, server))
    assert stations_listed(car) == {"station-1"}
    town[server].kill()
    town.start(town[server])
    eventually(lambda: all(len(each.status()["brokers"]) == 4 for each in town.cloudlets))
    # Until the restarted cloudlet has its station's offer again.
    time.sleep(2 * town.federation.schedule.tick_s)
    return took_s


def _failover() -> Iterator[tuple[str, float, float]]:
    with Town() as town:
        town.start_cloudlets()
        town.start(town.join("--vehicle", "van-1", "--stations", STATIONS)[1])
        time.sleep(2 * town.federation.schedule.tick_s)
        for name, ending, runs in (
            ("kill -9", signal.SIGKILL, KILLS),
            ("Frozen", signal.SIGSTOP, 1),
        ):
            worst = (
                max(_failover_s(town, ending, is_on_its_broker=is_on) for _ in range(runs))
                for is_on in (False, True)
            )
            yield f"{name}, worst of {runs}", *worst


def run() -> None:
    columns = {f"{cloudlets} cloudlets": _chain(cloudlets) for cloudlets in (4, 10)}
    rows = ([name, *(each[name] for each in columns.values())] for name in columns["4 cloudlets"])
    print_table("ledger: wall time", ("", *columns), rows)
    print_table(
        "ledger: seconds from losing a cloudlet and its broker to a live list from another",
        ("", "Car on another broker", "Car on that broker"),
        _failover(),
    )
