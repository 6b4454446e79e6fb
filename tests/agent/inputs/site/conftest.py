import asyncio
import time
from contextlib import ExitStack, suppress
from itertools import count

import pytest
from msgspec.structs import replace

from agent.config import PrivacyDemands
from agent.station.core import StationCore
from common import pki
from common.context import Context
from common.control import Status
from common.messages import Offer
from common.network import Access
from common.private_files import write_private
from common.shell import Shell
from common.state import State
from common.storage import open_storage
from common.wire import kind_of, unpack
from tests.support.federation import NOON


class Agent:
    """A station's core in a real shell with its SQLite file, on a clock that the test sets."""

    def __init__(self, founding, path, **site):
        kind = site["banks"][0].products[0].kind
        self.member = next(name for name, each in founding.sites.items() if each.kind == kind)
        self.site = replace(founding.sites[self.member], **site)
        self.founding, self.path, self.now = founding, path, NOON
        self.closing, self.tasks = ExitStack(), []
        self.restart()

    def restart(self):
        self.closing.close()
        genesis, identity = self.founding.genesis, self.founding.identities[self.member]
        opened = open_storage(self.path, genesis.federation.id, self.member)
        self.storage = self.closing.enter_context(opened)
        context = Context(genesis, identity, State(self.storage.load()), self.now)
        self.core = StationCore(context, self.site, PrivacyDemands())
        self.shell = Shell(self.core, self.storage, Access({}, 60, None), lambda: self.now)

    def status(self):
        return self.shell.handle(Status())

    def stored(self, table):
        return sum(write.table == table for write in self.storage.load())

    def offer(self):
        """The next, or None if it makes none."""
        self.core.connected(self.now)
        self.core.tick(self.now)
        packets, self.core.context.packets = self.core.context.packets, []
        self.core.disconnected()
        offers = [unpack(Offer, p.payload)[1] for p in packets if kind_of(p.topic) == Offer.KIND]
        return offers[-1] if offers else None

    async def run(self, feed, until):
        self.tasks.append(task := asyncio.create_task(feed))
        await self.until(until)
        return task

    async def until(self, is_met):
        async with asyncio.timeout(90):
            while not is_met():
                for task in self.tasks:
                    assert not task.done(), task.exception()
                await asyncio.sleep(0.005)

    async def stop(self):
        while self.tasks:
            (task := self.tasks.pop()).cancel()
            with suppress(asyncio.CancelledError):
                await task


@pytest.fixture
async def agent_for(founding, tmp_path):
    agents, numbers = [], count()

    def make(**site):
        agents.append(Agent(founding, tmp_path / f"state-{next(numbers)}.sqlite", **site))
        return agents[-1]

    yield make
    for agent in agents:
        await agent.stop()
        agent.closing.close()


@pytest.fixture
def certified(tmp_path):
    def key_and_authority(host):
        root = pki.make_root(time.time())
        credential = pki.make_credential(root, "server", host=host, now=time.time(), lifetime_s=900)
        write_private(tmp_path / "tls.pem", credential.pem())
        (tmp_path / "ca.pem").write_bytes(pki.certificate_pem(root.chain[0]))
        return tmp_path / "tls.pem", tmp_path / "ca.pem"

    return key_and_authority
