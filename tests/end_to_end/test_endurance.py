"""Bounds that only real processes show."""

import asyncio
import sys
import time
from contextlib import suppress

import aiomqtt
import pytest
from msgspec.structs import replace

from cloudletchain.operator.config import OperatorConfig
from cloudletchain.operator.desk import open_desk
from common.config import load_config
from common.ledger.transactions import Revoke
from tests.support.clients import certified, connect, topic
from tests.support.processes import eventually
from tests.support.town import TIMEOUT_S, Town

# As on a machine of 128 MiB.
WITH_LITTLE_MEMORY = """
import mmap, runpy
from cloudlet.broker import process
process.MOST_MEMORY_PAGES = 64 * 2**20 // mmap.PAGESIZE
runpy.run_module("cloudletchain", run_name="__main__")
"""


@pytest.fixture(scope="module")
def town():
    with Town("--t-pool-s", 0, cloudlets=1) as town:
        town["cloudlet-1"].program = [sys.executable, "-c", WITH_LITTLE_MEMORY]
        town.start_cloudlets()
        yield town


async def test_a_broker_that_is_filled_with_retained_messages_starts_afresh(town):
    cloudlet, junk = town["cloudlet-1"], bytes(2**20)
    before = cloudlet.children()

    async def fill():
        with suppress(aiomqtt.MqttError):
            async with connect(town, certified(town, "van-1")) as client:
                for number in range(80):
                    await client.publish(topic(town, f"offer/zone-{number}/van-1"), junk, 1, True)

    filling = asyncio.create_task(fill())
    await asyncio.to_thread(eventually, lambda: cloudlet.logged("connected to") == 2)
    filling.cancel()
    assert cloudlet.logged("Mosquitto took half of this machine's memory") == 1
    assert cloudlet.children() != before


def test_a_repeated_order_is_done_when_the_first_one_becomes_final(town):
    (other := town.folder / "other").mkdir()
    config = load_config(town.operator, OperatorConfig)
    with (
        open_desk(config, TIMEOUT_S) as desk,
        open_desk(replace(config, ledger_file=other / "ledger.sqlite"), TIMEOUT_S) as behind,
    ):
        assert desk.submit([Revoke("lost-token")]) == behind.submit([Revoke("lost-token")])
        assert behind.chain.head.block.transactions[0].action().expires_at < time.time() + 3600
