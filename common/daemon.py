"""Runs one member as a process: config in, until SIGTERM or SIGINT."""

import asyncio
import signal
import time
from collections.abc import Callable

from common import control
from common.config import DaemonConfig, load_membership
from common.core import Context, Core
from common.shell import Shell
from common.state import State
from common.storage import open_storage
from common.tasks import race


async def _serve(shell: Shell, config: DaemonConfig) -> None:
    stop = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
    async with control.serve(config.socket_file, shell.core.REQUESTS, shell.handle):
        shell.core.context.log.info("started, in federation %s", shell.core.status()["federation"])
        await race(shell.run(), stop.wait())


def run_daemon(config: DaemonConfig, build: Callable[[Context], Core]) -> None:
    federation, identity = load_membership(config)
    with open_storage(config.state_file, federation.id, identity.id) as storage:
        core = build(Context(federation, identity, State(storage.load()), time.time()))
        asyncio.run(_serve(Shell(core, storage, config.broker), config))
