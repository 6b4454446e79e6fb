"""One member's real process. The rig stands in for systemd, and for the power supply."""

import asyncio
import os
import resource
import signal
from contextlib import suppress
from pathlib import Path

from common.errors import InputError
from firmware_sim.rig.machines import Machine

RESTART_AFTER_S = 0.5


class Daemon:
    def __init__(self, machine: Machine, group: str, log: Path) -> None:
        self.machine = machine
        self.log = log
        # The statuses with which it has ended unasked, while its disk had room.
        self.crashes: list[int] = []
        self._group = group
        self._has_full_disk = False
        # Whether the running process has met a full disk.
        self._was_starved = False
        self._is_wanted = False
        self._process: asyncio.subprocess.Process | None = None
        self._keeper: asyncio.Task[int] | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    @property
    def _running(self) -> asyncio.subprocess.Process | None:
        """The id of one that has ended may be another's by now."""
        return self._process if self._process and self._process.returncode is None else None

    def start(self) -> None:
        if self._keeper is None:
            self._is_wanted, self._keeper = True, asyncio.create_task(self._keep_running())

    async def stop(self, number: int, timeout_s: float) -> int | None:
        """Returns its exit status, or None if it was not on."""
        if (keeper := self._keeper) is None:
            return None
        self._is_wanted, self._keeper = False, None
        for each in (number, signal.SIGKILL):
            await self._signal(each)
            if (await asyncio.wait([keeper], timeout=timeout_s))[0]:
                return await keeper
        # Its host is out of reach, and only the connection to it can be ended.
        keeper.cancel()
        if process := self._running:
            process.kill()
        return -signal.SIGKILL

    async def _signal(self, number: int) -> None:
        if process := self._running:
            with suppress(ProcessLookupError, InputError):
                await self.machine.signal(process, number)

    async def _keep_running(self) -> int:
        status = 0
        while self._is_wanted:
            self._process = process = await asyncio.create_subprocess_exec(
                *self.machine.daemon_command(self._group),
                stdin=asyncio.subprocess.DEVNULL,
                # Through a pipe, so that the log outlasts a full disk.
                stderr=asyncio.subprocess.PIPE,
            )
            self._was_starved = self._has_full_disk
            self._limit_files()
            if not self._is_wanted:
                process.kill()
            assert process.stderr is not None
            with self.log.open("ab", buffering=0) as log:
                while said := await process.stderr.read(65_536):
                    log.write(said)
            status = await process.wait()
            if self._is_wanted:
                self.crashes += [] if self._was_starved else [status]
                await asyncio.sleep(RESTART_AFTER_S)
        return status

    def fill_disk(self, *, is_full: bool) -> None:
        self._has_full_disk = is_full
        self._was_starved |= is_full
        self._limit_files()

    def _limit_files(self) -> None:
        """With a limit of no bytes every write to a file fails, as on a disk with no room."""
        if self._running:
            soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
            with suppress(ProcessLookupError):
                limits = (0 if self._has_full_disk else soft, hard)
                resource.prlimit(self.pid, resource.RLIMIT_FSIZE, limits)

    async def cut_broker(self, *, is_cut: bool) -> None:
        """The cloudlet is frozen meanwhile, or it would start another at once."""
        await self._signal(signal.SIGSTOP if is_cut else signal.SIGCONT)
        if is_cut and self._running:
            pid = self.pid
            with suppress(FileNotFoundError, ProcessLookupError):
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():  # noqa: ASYNC240
                    os.kill(int(child), signal.SIGKILL)
