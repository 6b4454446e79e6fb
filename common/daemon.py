"""Runs one member as a process: config in, until SIGTERM or SIGINT."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from common import control, mqtt
from common.config import DaemonConfig, Membership
from common.context import Context
from common.core import Core
from common.network import Access
from common.renewal import Renewal, keep_renewed
from common.service import supervisor
from common.shell import Shell, StoreBlocks
from common.state import State
from common.stopping import stop_signal
from common.storage import open_storage
from common.tasks import race
from common.web.server import PageFor, WebServer

# Runs beside the shell for as long as it does.
Companion = Callable[[Shell, Renewal], Coroutine[Any, Any, None]]


async def _until_told_to_stop() -> None:
    stop = stop_signal()
    # With or without a network: a van that starts in a garage has not failed.
    supervisor().notify("READY=1")
    await stop.wait()
    supervisor().notify("STOPPING=1")


async def _serve(shell: Shell, config: DaemonConfig, renewal: Renewal, *beside: Companion) -> None:
    context = shell.core.context
    async with control.serve(config.socket_file, shell.core.REQUESTS, shell.answer):
        context.log.info("started, in federation %s", context.federation.id[:16])
        if renewal.credential.expires_at < context.now:
            context.log.error("its certificate has expired; see `invite --renew`")
        await race(
            _until_told_to_stop(),
            shell.run(),
            keep_renewed(renewal, shell.network, config.certificate_file),
            supervisor().feed_watchdog(lambda: shell.ticks),
            *(each(shell, renewal) for each in beside),
        )


def run_daemon(
    config: DaemonConfig,
    membership: Membership,
    build: Callable[[Context], Core],
    *beside: Companion,
    page_for: PageFor | None = None,
    store_blocks: StoreBlocks | None = None,
    clock_for: Callable[[Context], Callable[[], float]] = lambda _: time.time,
) -> None:
    genesis, identity, credential = membership
    with open_storage(config.state_file, genesis.federation.id, identity.id) as storage:
        context = Context(genesis, identity, State(storage.load()), time.time(), config.outbox_mb)
        clock = clock_for(context)
        context.now = clock()
        core = build(context)
        core.add(renewal := Renewal(context, credential))
        tls = mqtt.tls_context(genesis.federation.root_certificate, credential)
        access = Access(config.configured_brokers(), config.keepalive_s, tls)
        shell = Shell(core, storage, access, clock, store_blocks)
        if config.web is not None:
            core.add(server := WebServer(shell, config.web, page_for))
            beside += (lambda *_: server.run(),)
        asyncio.run(_serve(shell, config, renewal, *beside))
