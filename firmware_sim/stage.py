"""Many members in one process: real shells, broker and SQLite files, on a simulated clock.

The clock moves on only when everything has gone quiet, so weeks pass in seconds and no timeout
fires just because the machine is slow.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from common.config import BrokerConfig
from common.core import Context, Core
from common.errors import InputError
from common.founding import Founding
from common.shell import Shell
from common.state import State
from common.storage import open_storage

QUIET_S = 0.01
CONNECT_TIMEOUT_S = 60.0
MAX_TICKS_PER_WAIT = 200

C = TypeVar("C", bound=Core)


class StalledError(RuntimeError):
    """The simulation ran on without reaching what it was waiting for."""


class Stage:
    def __init__(
        self,
        founding: Founding,
        broker: BrokerConfig,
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

    def start(self, member: str, build: Callable[[Context], C]) -> C:
        """Start a member, or restart it from what it has stored."""
        federation, files = self.founding.federation, ExitStack()
        storage = files.enter_context(open_storage(self.state_file(member), federation.id, member))
        core = build(
            Context(federation, self.founding.identities[member], State(storage.load()), self.now)
        )
        shell = self.shells[member] = Shell(core, storage, self._broker, lambda: self.now)
        self._running[member] = (self._tasks.create_task(shell.serve()), files)
        return core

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
                raise InputError(f"no broker answers at {self._broker.host}:{self._broker.port}")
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
        self.now += self.founding.federation.schedule.tick_s
        for shell in self.shells.values():
            shell.tick()
        await self.settle()

    async def run_until(self, what: str, is_done: Callable[[], bool]) -> None:
        for _ in range(MAX_TICKS_PER_WAIT):
            await self.tick()
            if is_done():
                return
        raise StalledError(f"gave up waiting for {what}")


@asynccontextmanager
async def open_stage(
    founding: Founding, broker: BrokerConfig, folder: Path, now: float
) -> AsyncIterator[Stage]:
    async with asyncio.TaskGroup() as tasks:
        stage = Stage(founding, broker, folder, now, tasks)
        try:
            yield stage
        finally:
            await stage.stop(*stage.shells)
