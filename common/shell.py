"""The asyncio shell: connects one core to its brokers, its SQLite files and the clock."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from common.control import Request, Status
from common.core import Core
from common.latencies import Latencies
from common.ledger.blocks import FinalBlock
from common.network import Access, Network
from common.storage import Storage
from common.tasks import race

StoreBlocks = Callable[[Sequence[FinalBlock]], None]


class Shell:
    def __init__(
        self,
        core: Core,
        storage: Storage,
        access: Access,
        clock: Callable[[], float] = time.time,
        store_blocks: StoreBlocks | None = None,
    ) -> None:
        self.core = core
        self.clock = clock
        self.network = Network(core, access, clock, self.flush)
        # Rises with every step, so that a simulation can tell when all has gone quiet.
        self.steps = 0
        self.ticks = 0
        self.latencies = Latencies()
        self._storage = storage
        self._store_blocks = store_blocks
        self._work_due = asyncio.Event()
        self._stepped = asyncio.Event()

    @property
    def is_idle(self) -> bool:
        links = self.network.links.values()
        return not self._work_due.is_set() and all(link.is_idle for link in links)

    def flush(self) -> None:
        """Call after every step of the core: stores its records, then queues its packets."""
        blocks, writes, packets = self.core.take_effects()
        with self._storage.failing_for_good():
            if blocks and self._store_blocks is not None:
                self._store_blocks(blocks)
            self._storage.commit(writes)
        self.network.keep_up()
        self.network.send(packets)
        self.steps += 1
        self._stepped.set()
        if self.core.context.jobs:
            self._work_due.set()

    def handle(self, request: Request) -> object:
        """Returns only once whatever the request changed is on disk."""
        started_at = time.perf_counter()
        result = self.core.handle(request, self.clock())
        self.flush()
        self.latencies.note(str(request.__struct_config__.tag), time.perf_counter() - started_at)
        if isinstance(request, Status) and isinstance(result, dict):
            topics = sorted(topic.split("/", 2)[2] for topic in self.core.topics())
            return result | {"brokers": sorted(self.network.links), "subscriptions": topics}
        return result

    def tick(self) -> None:
        self.core.tick(self.clock())
        self.flush()
        self.ticks += 1

    def advance(self) -> None:
        self.core.advance(self.clock())
        self.flush()

    async def run(self) -> None:
        """Run until cancelled, in real time."""
        await race(self._keep_time(), self._keep_alarms(), self.serve())

    async def serve(self) -> None:
        """Run until cancelled, leaving `tick` and `advance` to the caller."""
        await race(self.network.run(), self._work())

    async def _keep_time(self) -> None:
        tick_s, first_at = self.core.context.federation.schedule.tick_s, time.monotonic()
        while True:
            self.tick()
            # On a fixed grid, so that the next tick does not show how long this one took.
            due_at = (now := time.monotonic()) + tick_s - (now - first_at) % tick_s
            await asyncio.sleep(due_at - now)
            self.latencies.note("tick_delay", max(0.0, time.monotonic() - due_at))

    async def _keep_alarms(self) -> None:
        while True:
            self._stepped.clear()
            alarm_at = self.core.alarm_at
            with suppress(TimeoutError):
                async with asyncio.timeout(None if alarm_at is None else alarm_at - self.clock()):
                    await self._stepped.wait()
            if not self._stepped.is_set():
                self.advance()

    async def _work(self) -> None:
        while True:
            await self._work_due.wait()
            self._work_due.clear()
            self.core.work(self.clock())
            self.flush()
            # A real pause: a bare yield would let sockets make only one move per slice.
            await asyncio.sleep(0.001)
