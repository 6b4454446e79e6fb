"""`demo --serve`: the driver's and the operator's page, in front of the live town."""

import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from agent.vehicle.page.api import driver_page
from cloudlet.page.api import operator_page
from common.stopping import stop_signal
from common.tasks import race
from common.web.app import application
from common.web.serving import serving
from firmware_sim.demo.live import LiveTown


def _report(fault: Exception) -> None:
    logging.getLogger("demo").error("a web request failed", exc_info=fault)


async def serve(
    town: LiveTown, listeners: Sequence[socket.socket], announce: Callable[[], None]
) -> None:
    """Until SIGINT or SIGTERM."""
    await town.warm_up()
    pages = ((town.car, driver_page), (town.cloudlet, operator_page))
    async with AsyncExitStack() as servers:
        for (shell, page_for), listener in zip(pages, listeners, strict=True):
            app = application(shell, page_for(shell), None, _report)
            await servers.enter_async_context(serving(app, listener))
        # Before the URLs are out, as whoever reads them may stop it at once.
        stop = stop_signal()
        announce()
        await race(stop.wait(), town.run())
