"""The asyncio shell: connects one core to its brokers, its SQLite files and the clock."""

import asyncio
import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from common.control import Request, Status
from common.core import Core, Effects, Wait
from common.latencies import Latencies
from common.ledger.blocks import FinalBlock
from common.network import Access, Network, Send
from common.storage import Storage
from common.tasks import race

# After a job's slice that took longer than this, there is a pause of this length.
PAUSE_S = 0.001
# Each is looked at after every step, even if its client has gone. Further ones do not wait.
MAX_WAITING_REQUESTS = 32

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
        self.network = Network(core, access, clock, self._step)
        # Rises with every step, so that a simulation can tell when all has gone quiet.
        self.steps = 0
        self.ticks = 0
        self.latencies = Latencies()
        self._storage = storage
        self._store_blocks = store_blocks
        self._work_due = asyncio.Event()
        self._stepped = asyncio.Event()
        self._waiting_requests = 0
        self._one_step = asyncio.Lock()
        self._writer = ThreadPoolExecutor(1)
        # A commit that is under way in that thread, and the sending that waits for it.
        self._storing: tuple[Future[None], Callable[[], None]] | None = None

    @property
    def is_idle(self) -> bool:
        links = self.network.links.values()
        is_busy = self._work_due.is_set() or self._one_step.locked()
        return not is_busy and all(link.is_idle for link in links)

    def flush(self) -> None:
        """Call after every step of the core: stores its records, then queues its packets."""
        self._take_effect(self.core.take_effects(), self.network.send)

    def _take_effect(self, effects: Effects, send: Send) -> None:
        if any(effects):
            self._finish_storing()
        self._store(effects)
        self._note_step()
        send(effects.packets)

    def _store(self, effects: Effects) -> None:
        with self._storage.failing_for_good():
            if effects.blocks and self._store_blocks is not None:
                self._store_blocks(effects.blocks)
            self._storage.commit(effects.writes)

    def _note_step(self) -> None:
        self.network.keep_up()
        self.steps += 1
        self._stepped.set()
        if self.core.context.jobs:
            self._work_due.set()

    async def _step(self, act: Callable[[], None], send: Send) -> None:
        """As `flush`, but prompt requests are answered while the disk is waited for."""
        async with self._one_step:
            act()
            effects = self.core.take_effects()
            # The core reads the ledger's file too, so blocks are written in its own thread.
            if effects.blocks or not effects.writes:
                return self._take_effect(effects, send)
            stored = self._writer.submit(self._store, effects)
            self._storing = (stored, partial(send, effects.packets))
            try:
                self._note_step()
                await asyncio.shield(asyncio.wrap_future(stored))
            finally:
                self._finish_storing()

    def _finish_storing(self) -> None:
        if self._storing is not None:
            (stored, send), self._storing = self._storing, None
            stored.result()
            send()

    async def answer(self, request: Request) -> object:
        """As `handle`, after whatever the request is willing to wait for."""
        has_room = self._waiting_requests < MAX_WAITING_REQUESTS
        if not has_room or (wait := self.core.prepare(request, self.clock())) is None:
            return self.handle(request)
        self._waiting_requests += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait.longest_s):
                    await self._until_over(wait)
        finally:
            self._waiting_requests -= 1
        return self.handle(wait.rest)

    async def _until_over(self, wait: Wait) -> None:
        followed = None
        while not wait.is_over():
            # Not every time, or two requests would keep waking each other.
            if (topics := self.core.topics()) != followed:
                followed = topics
                self.advance()
            await self._next_step()

    async def _next_step(self) -> None:
        self._stepped.clear()
        await self._stepped.wait()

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
        # Otherwise each full collection walks all that was imported, for some 20 ms.
        gc.freeze()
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
            alarm_at = self.core.alarm_at
            try:
                async with asyncio.timeout(None if alarm_at is None else alarm_at - self.clock()):
                    await self._next_step()
            except TimeoutError:
                self.advance()

    async def _work(self) -> None:
        while await self._work_due.wait():
            started_at = time.monotonic()
            errand = self.core.work(self.clock())
            self.flush()
            if errand is not None:
                await asyncio.to_thread(errand)
            else:
                # A bare yield would let a broker in this process make only one move per slice.
                await asyncio.sleep(PAUSE_S if time.monotonic() - started_at > PAUSE_S else 0)
            if not self.core.context.jobs:
                self._work_due.clear()
