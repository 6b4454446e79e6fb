"""Where a member's files lie and its commands run: here, or on another host."""

import asyncio
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from common import control
from common.errors import InputError
from firmware_sim.rig.clock import MovableClock
from firmware_sim.rig.scenario import Host

COMMAND = (sys.executable, "-P", "-m", "cloudletchain")
FOLDER_PREFIX = "cloudletchain-rig-"
_ASKED_BY = {
    "status": ("agent", "status"),
    "recommend": ("recommend", "--wait-s", "0"),
    "health": ("battery", "status"),
    "audit_log": ("audit", "log"),
}


async def run(*command: object, stdin: bytes = b"") -> bytes:
    """Its output. Raises InputError with its last complaint."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *map(str, command), stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror}") from None
    try:
        output, complaints = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        last = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(last or f"{command[0]} ended with status {process.returncode}")
    return output


class LocalMachine:
    address = "127.0.0.1"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.clock = MovableClock(folder.with_suffix(".clock"))

    async def enrol(self, token: bytes, timeout_s: float) -> None:
        options = ("--token", "-", "--timeout-s", timeout_s)
        await run(*COMMAND, "enrol", self.folder, *options, stdin=token)

    async def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    async def write(self, name: str, content: bytes) -> None:
        (self.folder / name).write_bytes(content)

    def daemon_command(self, group: str) -> list[str]:
        return [*self.clock.program, group, "run", "--config", str(self.folder / "config.toml")]

    async def signal(self, process: asyncio.subprocess.Process, number: int) -> None:
        os.kill(process.pid, number)

    async def ask(self, question: str) -> Any:
        def ask() -> Any:
            with control.connect(self.folder / "control.sock") as send:
                return send(msgspec.json.encode({"type": question}))

        return await asyncio.to_thread(ask)

    async def clear(self) -> None:
        """The rig's own folder goes as a whole."""


class RemoteMachine:
    def __init__(self, host: Host, folder: str) -> None:
        self.address = host.address
        self.folder = PurePosixPath(folder)
        self._host = host

    @classmethod
    async def at(cls, host: Host) -> "RemoteMachine":
        said = await run(*host.via, f"mktemp -d -t {FOLDER_PREFIX}XXXXXX")
        # A login may print other lines, and this folder is removed at the end.
        if not (made := re.search(rf"^/.*/{FOLDER_PREFIX}\w{{6}}$", said.decode("latin-1"), re.M)):
            raise InputError(f"{host.via[0]} has made no folder; it has to run a shell command")
        return cls(host, made[0])

    def _line(self, *arguments: object) -> str:
        return shlex.join(map(str, (self._host.program, *arguments)))

    def _quoted(self, name: str) -> str:
        return shlex.quote(str(self.folder / name))

    async def enrol(self, token: bytes, timeout_s: float) -> None:
        line = self._line("enrol", self.folder, "--token", "-", "--timeout-s", timeout_s)
        await run(*self._host.via, line, stdin=token)

    async def read(self, name: str) -> bytes:
        return await run(*self._host.via, f"cat {self._quoted(name)}")

    async def write(self, name: str, content: bytes) -> None:
        await run(*self._host.via, f"cat > {self._quoted(name)}", stdin=content)

    def daemon_command(self, group: str) -> list[str]:
        line = self._line(group, "run", "--config", self.folder / "config.toml")
        return [*self._host.via, f"echo $$ > {self._quoted('pid')} && exec {line}"]

    async def signal(self, process: asyncio.subprocess.Process, number: int) -> None:
        # Signalling ssh would leave the daemon running.
        await run(*self._host.via, f'kill -{number:d} "$(cat {self._quoted("pid")})"')

    async def ask(self, question: str) -> Any:
        line = self._line(*_ASKED_BY[question], "--config", self.folder / "config.toml", "--json")
        return msgspec.json.decode(await run(*self._host.via, line))

    async def clear(self) -> None:
        # A host that has gone must not cost the run its report.
        with suppress(InputError):
            await run(*self._host.via, f"rm -r {shlex.quote(str(self.folder))}")


Machine = LocalMachine | RemoteMachine
