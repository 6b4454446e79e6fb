"""Runs a cloudlet's Mosquitto as its child: restarts it, and reloads it when its files change."""

import asyncio
import os
import shutil
import signal
import socket
from contextlib import suppress

from cloudlet.broker.files import broker_files
from cloudlet.config import OwnBroker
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

    def refresh(self) -> bool:
        context, credential = self._renewal.context, self._renewal.credential
        sources = (context.federation.roster.digest, len(context.federation.revoked), credential)
        if sources == self._sources:
            return False
        self._sources, listen = sources, Broker.at(self._own.listen)
        files = broker_files(context.federation, listen, credential, context.identity.id)
        for name, content in files.items():
            write_private(self._own.folder / name, content)
        return True


async def _run_once(program: str, own: OwnBroker, folder: _Folder) -> int:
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
            if folder.refresh():
                with suppress(ProcessLookupError):
                    process.send_signal(signal.SIGHUP)
            await asyncio.sleep(POLL_S)
        return process.returncode
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def run_broker(program: str, own: OwnBroker, renewal: Renewal) -> None:
    folder, retry_s, clock = _Folder(own, renewal), FIRST_RETRY_S, asyncio.get_running_loop().time
    while True:
        started_at = clock()
        status = await _run_once(program, own, folder)
        renewal.context.log.error("Mosquitto ended with status %d; starting it again", status)
        if clock() - started_at > LONGEST_RETRY_S:
            retry_s = FIRST_RETRY_S
        await asyncio.sleep(retry_s)
        retry_s = min(2 * retry_s, LONGEST_RETRY_S)
