"""Runs a cloudlet's Mosquitto as its child: restarts it, and reloads it when its files change."""

import asyncio
import os
import shutil
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from cloudlet.broker.files import broker_files
from cloudlet.config import OwnBroker
from common.backoff import backoff_s
from common.brokers import Broker
from common.database import naming_errors
from common.errors import InputError
from common.private_files import write_private
from common.renewal import Renewal
from common.stopping import end_with_parent

POLL_S = 0.1
# Until it has set its handler, the signal to reload would end it.
STARTING_S = 0.5
FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 30.0
# A flood that outruns the cloudlet's reading backs up in the broker, so only that can stop it.
MUTE_S = 60.0
# No access list keeps a member from filling it with retained messages. A restart clears them, and
# the owners of those that matter send them again. Its own `memory_limit` would refuse everyone's.
MOST_MEMORY_PAGES = os.sysconf("SC_PHYS_PAGES") // 2


def find_program(program: str) -> str:
    found = shutil.which(program, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin")
    if found is None:
        raise InputError(f"{program} is not installed; a cloudlet needs Mosquitto 2 or later")
    return os.path.abspath(found)  # noqa: PTH100


def prepare(own: OwnBroker) -> str:
    """Returns Mosquitto's path. It refuses what starting the broker again would never mend."""
    program, listen = find_program(own.program), Broker.at(own.listen)
    with naming_errors(own.folder):
        own.folder.mkdir(mode=0o700, exist_ok=True)
    try:
        family, *_, address = socket.getaddrinfo(listen.host, listen.port)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        raise InputError(f"its broker cannot listen on {listen}: {error.strerror}") from None
    return program


class _Folder:
    def __init__(self, own: OwnBroker, renewal: Renewal) -> None:
        self._own = own
        self._renewal = renewal
        self._sources: object = None
        self._muted_at: dict[str, float] = {}

    def _muted(self) -> list[str]:
        context, now = self._renewal.context, time.monotonic()
        self._muted_at = {each: at for each, at in self._muted_at.items() if now - at < MUTE_S}
        for device in context.flooders - self._muted_at.keys():
            self._muted_at[device] = now
            context.log.warning("%s floods its broker, and is shut out for %d s", device, MUTE_S)
        context.flooders.clear()
        return list(self._muted_at)

    def refresh(self) -> bool:
        context, credential = self._renewal.context, self._renewal.credential
        federation, muted = context.federation, self._muted()
        sources = (federation.roster.digest, federation.barred, credential, muted)
        if sources == self._sources:
            return False
        self._sources, listen = sources, Broker.at(self._own.listen)
        files = broker_files(federation, listen, credential, context.identity.id, muted)
        for name, content in files.items():
            write_private(self._own.folder / name, content)
        return True


def _memory_pages(pid: int) -> int:
    with suppress(FileNotFoundError, ProcessLookupError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return 0


async def _run_once(program: str, own: OwnBroker, folder: _Folder) -> str:
    """Returns what became of it."""
    folder.refresh()
    process = await asyncio.create_subprocess_exec(
        *(program, "-c", "mosquitto.conf"),
        cwd=own.folder,
        stdin=asyncio.subprocess.DEVNULL,
        # Were it to outlive a killed cloudlet, it would keep the port from the next one.
        preexec_fn=end_with_parent,
    )
    try:
        await asyncio.sleep(STARTING_S)
        while process.returncode is None:
            if _memory_pages(process.pid) > MOST_MEMORY_PAGES:
                return "took half of this machine's memory"
            if folder.refresh():
                with suppress(ProcessLookupError):
                    process.send_signal(signal.SIGHUP)
            await asyncio.sleep(POLL_S)
        return f"ended with status {process.returncode}"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def run_broker(program: str, own: OwnBroker, renewal: Renewal) -> None:
    folder, failures, clock = _Folder(own, renewal), 0, asyncio.get_running_loop().time
    while True:
        started_at = clock()
        fate = await _run_once(program, own, folder)
        renewal.context.log.error("Mosquitto %s; starting it again", fate)
        if clock() - started_at > LONGEST_RETRY_S:
            failures = 0
        await asyncio.sleep(backoff_s(FIRST_RETRY_S, failures, LONGEST_RETRY_S))
        failures += 1
