"""Takes the inbox's exchanges to a running core."""

import asyncio
from collections.abc import Callable

from agent.clock import Clock
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.duty import OcppDuty
from agent.inputs.ocpp.inbox import Inbox
from common.shell import Shell
from common.site import Site

# In one commit, and between two turns of the core's loop.
BATCH = 64


async def feed_core(
    config: OcppInput,
    site: Site,
    inbox: Inbox,
    has_stopped_relay: Callable[[], bool],
    shell: Shell,
    clock: Clock,
) -> None:
    """`has_stopped_relay` is asked as the core ends. If so, what is left is stored first."""
    core, loop, has_news = shell.core, asyncio.get_running_loop(), asyncio.Event()
    duty = OcppDuty(
        core.context, config, site, inbox, clock, lambda event: core.handle(event, clock.now())
    )
    core.add(duty)

    def store_batch() -> int:
        if batch := inbox.oldest(BATCH):
            for exchange in batch:
                duty.take(exchange)
            shell.flush()
            inbox.finish(len(batch))
        return len(batch)

    inbox.wake_with(lambda: loop.call_soon_threadsafe(has_news.set))
    try:
        while True:
            has_news.clear()
            await (asyncio.sleep(0) if store_batch() else has_news.wait())
    except asyncio.CancelledError:
        if has_stopped_relay():
            while store_batch():
                pass
        raise
    finally:
        inbox.wake_with(None)
