"""Many members in one process: real shells, broker and SQLite files, on a simulated clock.

The clock moves on only when everything has gone quiet, so weeks pass in seconds and no timeout
fires just because the machine is slow.
"""

import asyncio
import math
import resource
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from cloudlet.chain.store import open_ledger
from cloudlet.core import CloudletCore
from common.brokers import Broker
from common.context import Context
from common.core import Core
from common.errors import InputError
from common.founding import Founding
from common.members import SHARED_BROKER
from common.network import Access
from common.shell import Shell, StoreBlocks
from common.state import State
from common.storage import open_storage

QUIET_S = 0.01
CONNECT_TIMEOUT_S = 60.0
MAX_TICKS_PER_WAIT = 200
# Simulated parties share one event loop, and one of them may compute for minutes at a stretch.
KEEPALIVE_S = 3600
# Each member holds about eight files open, more in all than some systems allow by default.
OPEN_FILES = 8192

C = TypeVar("C", bound=Core)


class StalledError(RuntimeError):
    """The simulation ran on without reaching what it was waiting for."""


class Stage:
    def __init__(
        self,
        founding: Founding,
        broker: Broker,
        folder: Path,
        now: float,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.founding = founding
        self.now = now
        self.shells: dict[str, Shell] = {}
        self._broker = broker
        self._folder = folder
        self._tasks = tasks
        self._running: dict[str, tuple[asyncio.Task[None], ExitStack]] = {}

    def state_file(self, member: str) -> Path:
        return self._folder / f"{member}.sqlite"

    def ledger_file(self, cloudlet: str) -> Path:
        return self._folder / f"{cloudlet}.ledger.sqlite"

    def start(self, member: str, build: Callable[[Context], C]) -> C:
        """Start an agent, or restart it from what it has stored."""
        return self._start(member, build, ExitStack())

    def start_cloudlet(self, member: str) -> CloudletCore:
        files = ExitStack()
        ledger = files.enter_context(open_ledger(self.ledger_file(member), self.founding.genesis))
        return self._start(member, partial(CloudletCore, archive=ledger), files, ledger.extend)

    def _start(
        self,
        member: str,
        build: Callable[[Context], C],
        files: ExitStack,
        store_blocks: StoreBlocks | None = None,
    ) -> C:
        genesis, identity = self.founding.genesis, self.founding.identities[member]
        path = self.state_file(member)
        storage = files.enter_context(open_storage(path, genesis.federation.id, member))
        core = build(Context(genesis, identity, State(storage.load()), self._clock(), math.inf))
        access = Access(self._brokers_for(member), KEEPALIVE_S)
        shell = self.shells[member] = Shell(core, storage, access, self._clock, store_blocks)
        self._running[member] = (self._tasks.create_task(self._drive(shell)), files)
        return core

    def _clock(self) -> float:
        return self.now

    def _brokers_for(self, member: str) -> Mapping[str, Broker]:
        return {SHARED_BROKER: self._broker}

    async def _drive(self, shell: Shell) -> None:
        await shell.serve()

    async def stop(self, *members: str) -> None:
        stopping = [self._running.pop(member) for member in members]
        for member, (task, _) in zip(members, stopping, strict=True):
            task.cancel()
            del self.shells[member]
        await asyncio.gather(*(task for task, _ in stopping), return_exceptions=True)
        for _, files in stopping:
            files.close()

    async def connect(self) -> None:
        give_up_at = time.monotonic() + CONNECT_TIMEOUT_S
        while any(shell.core.context.online_since is None for shell in self.shells.values()):
            if time.monotonic() > give_up_at:
                raise InputError(f"no broker answers at {self._broker}")
            await asyncio.sleep(QUIET_S)
        await self.settle()

    async def settle(self) -> None:
        """Return once nothing has happened, in any member or in the broker, for a moment."""
        while True:
            steps, cpu_s = self._steps(), time.process_time()
            await asyncio.sleep(QUIET_S)
            # The embedded broker's work shows only as time spent by this process.
            is_calm = self._steps() == steps and time.process_time() - cpu_s < QUIET_S / 4
            if is_calm and all(shell.is_idle for shell in self.shells.values()):
                return

    def _steps(self) -> int:
        return sum(shell.steps for shell in self.shells.values())

    async def tick(self) -> None:
        """Tick every member, and then ring the alarms that fall before the next tick."""
        next_tick_at = self.now + self.founding.federation.schedule.tick_s
        for shell in self.shells.values():
            shell.tick()
        await self.settle()
        while (alarms := self._alarms()) and (first := min(alarms.values())) < next_tick_at:
            self.now = max(self.now, first)
            for member in (member for member, at in alarms.items() if at <= self.now):
                self.shells[member].advance()
            await self.settle()
        self.now = next_tick_at

    def _alarms(self) -> dict[str, float]:
        alarms = ((member, shell.core.alarm_at) for member, shell in self.shells.items())
        return {member: at for member, at in alarms if at is not None}

    async def run_until(self, what: str, is_done: Callable[[], bool]) -> None:
        for _ in range(MAX_TICKS_PER_WAIT):
            await self.tick()
            if is_done():
                return
        raise StalledError(f"gave up waiting for {what}")


def allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@asynccontextmanager
async def open_stage(
    founding: Founding, broker: Broker, folder: Path, now: float
) -> AsyncIterator[Stage]:
    allow_open_files()
    async with asyncio.TaskGroup() as tasks:
        stage = Stage(founding, broker, folder, now, tasks)
        try:
            yield stage
        finally:
            await stage.stop(*stage.shells)
