"""Brokers that die, freeze or cannot start, and one broker that all cloudlets share."""

import asyncio
import os
import signal
import socket
import time
from pathlib import Path

import msgspec
import pytest

from common import wire
from common.config import load_identity
from common.context import Packet
from common.ledger.messages import SyncRequest
from tests.support.clients import connect, credential_of, delivered, topic
from tests.support.processes import cli, eventually, refusal
from tests.support.town import (
    NEAR_STATIONS,
    STATIONS,
    TIMEOUT_S,
    Town,
    free_brokers,
    stations_listed,
)


@pytest.fixture(scope="module")
def lone():
    with Town("--t-pool-s", 0, cloudlets=1) as town:
        town.start_cloudlets()
        town.join("--vehicle=van-1", "--vehicle=van-2")
        yield town


def test_a_killed_broker_is_started_again(lone):
    cloudlet = lone["cloudlet-1"]
    (broker,), connections = cloudlet.children(), cloudlet.logged("connected to")
    os.kill(broker, signal.SIGKILL)
    eventually(lambda: cloudlet.logged("connected to") > connections)
    assert cloudlet.logged("Mosquitto ended with status -9")
    assert "van-1" in lone.operate("members")["members"]


def test_a_frozen_broker_leaks_nothing_and_does_not_hold_up_an_exit(lone):
    car, (broker,) = lone["van-1"], lone["cloudlet-1"].children()
    lone.start(car)
    connected = len(list(Path(f"/proc/{car.process.pid}/fd").iterdir()))
    os.kill(broker, signal.SIGSTOP)
    try:
        assert car.stop() == 0
        car.edit('role = "vehicle"', 'role = "vehicle"\nkeepalive_s = 3600')
        car.start()
        eventually(lambda: car.logged("it does not answer"))
        eventually(lambda: len(list(Path(f"/proc/{car.process.pid}/fd").iterdir())) < connected)
        assert car.stop() == 0
    finally:
        os.kill(broker, signal.SIGCONT)


async def test_a_flooder_is_shut_out_and_others_are_answered(lone):
    cloudlet, car, flooder = lone["cloudlet-1"], lone["van-1"], lone["van-2"]
    flooded, asked = "upload/van-2", topic(lone, "sync-request/cloudlet-1/van-1")
    identity = load_identity(car.folder / "key.json")
    body = msgspec.msgpack.encode(SyncRequest("cloudlet-1", 0, (), False))
    eventually(lambda: cloudlet.status()["online"])
    async with (
        asyncio.timeout(3 * TIMEOUT_S),
        connect(lone, credential_of(flooder)) as flooding,
        connect(lone, credential_of(car)) as asking,
        connect(lone, credential_of(cloudlet)) as reader,
    ):
        await asking.subscribe(topic(lone, "sync/van-1/+"), 1)
        while not cloudlet.logged("van-2 floods its broker"):
            # Frozen, so that the flood outruns it however busy this machine is.
            cloudlet.process.send_signal(signal.SIGSTOP)
            try:
                for _ in range(2000):
                    flooding.post(Packet(topic(lone, flooded), b"junk", False, "each"))
                await flooding.publish(topic(lone, flooded), b"junk", 1)
                now_us = time.time_ns() // 1000
                await asking.publish(
                    asked, wire.sign(lone.federation.id, identity, asked, body, now_us), 1
                )
            finally:
                cloudlet.process.send_signal(signal.SIGCONT)
            await anext(asking.messages)
            await asyncio.sleep(0.3)
        assert cloudlet.status()["dropped"]["shed"] > 1000
        while await delivered(lone, [(flooding, flooded)], reader, (asking, "upload/van-1")):
            pass


def test_a_broker_that_cannot_start_gets_one_message(lone):
    with Town(cloudlets=1) as town:
        cloudlet, at = town["cloudlet-1"], town.brokers["cloudlet-1"]
        run = ("node", "run", "--config", cloudlet.config)
        with socket.create_server((at.host, at.port)):
            assert f"cannot listen on {at}: Address already in use" in refusal(*run)
        cloudlet.edit('folder = "mosquitto"', 'folder = "key.json"')
        assert "key.json: File exists" in refusal(*run)
        cloudlet.edit("[mosquitto]", '[mosquitto]\nprogram = "absent-broker"')
        assert "absent-broker is not installed" in refusal(*run)
        assert f"no broker can be reached. At {at}: Connection refused" in refusal(
            "members", "--config", town.operator, "--timeout-s", 2
        )
    assert "another daemon" in refusal("node", "run", "--config", lone["cloudlet-1"].config)


def test_broker_files_are_only_for_a_shared_broker(lone):
    assert "shares no broker" in refusal(*lone.command("broker-files", lone.folder / "files"))


@pytest.fixture(scope="module")
def shared():
    with Town("--tick-s", 0.3, "--t-pool-s", 0, shares_broker=True) as town:
        town.start_cloudlets()
        town.join("--vehicle=van-1", "--vehicle=van-2", "--stations", STATIONS)
        yield town


def rewrite_broker_files(town):
    result = cli(*town.command("broker-files", town.shared_broker.config.parent))
    assert result.returncode == 0, result.stderr
    town.shared_broker.process.send_signal(signal.SIGHUP)


def test_a_revoked_station_leaves_the_lists(shared):
    car, *_ = shared.start(shared["van-1"], shared["station-1"], shared["station-2"])
    assert [each.children() for each in shared.cloudlets] == [[]] * 4
    car.ask(type="reading", **NEAR_STATIONS)
    eventually(lambda: stations_listed(car) == {"station-1", "station-2"})
    shared.operate("revoke", "station-2")
    eventually(lambda: stations_listed(car) == {"station-1"})


async def test_a_revoked_car_stops_counting_though_the_broker_has_not_heard(shared):
    car, cloudlet = shared["van-2"], shared["cloudlet-1"]
    identity, asked = load_identity(car.folder / "key.json"), "sync-request/cloudlet-1/van-2"
    body = msgspec.msgpack.encode(SyncRequest("cloudlet-1", 0, (), False))

    async def ask():
        name, now_us = topic(shared, asked), time.time_ns() // 1000
        await client.publish(name, wire.sign(shared.federation.id, identity, name, body, now_us), 1)

    async with (
        asyncio.timeout(3 * TIMEOUT_S),
        connect(shared, credential_of(car)) as client,
        connect(shared, credential_of(cloudlet)) as reader,
    ):
        await client.subscribe(topic(shared, "sync/van-2/+"), 1)
        await ask()
        await anext(client.messages)

        before = shared.agreed_height()
        shared.operate("revoke", "van-2")
        assert shared.agreed_height() == before + 1
        await ask()
        eventually(lambda: cloudlet.logged("dropped sync-request as forged"))
        write, fence = [(client, asked)], (reader, "reminder/cloudlet-1")
        assert await delivered(shared, write, reader, fence) == [asked]
        assert len(client.messages) == 0

        rewrite_broker_files(shared)
        while await delivered(shared, write, reader, fence):
            pass


def test_a_cloudlet_joins_a_shared_broker_once_its_files_are_rewritten(shared):
    invite = shared.command("invite", "--out", shared.folder / "tokens", "--cloudlet", "fifth")
    assert "shares one" in refusal(*invite, "--broker", free_brokers(1)[0])
    assert "never overwritten" in refusal(*shared.command("broker-files", shared.operator.parent))
    (fifth,) = shared.start(*shared.join("--cloudlet", "fifth"))
    rewrite_broker_files(shared)
    eventually(lambda: fifth.status()["is_validator"])
