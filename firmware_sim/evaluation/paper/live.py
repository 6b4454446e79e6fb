"""A stage in real time, with a broker beside each cloudlet and a delay on every link.

Cores, shells, SQLite files and MQTT are the daemons' own. All share one process and one event loop,
so work that separate machines would do at once is done in turn.
"""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from common.brokers import Broker
from common.crypto.paillier import MIN_KEY_BITS
from common.founding import Founding, found
from common.model import privacy
from common.model.schema import station_schema
from common.schedule import WEEK_S, Schedule
from common.shell import Shell
from common.site import Record, Site
from firmware_sim.broker import embedded_broker
from firmware_sim.evaluation.paper.relay import delayed
from firmware_sim.stage import Stage, StalledError, allow_open_files

POLL_S = 0.001
PATIENCE_S = 60.0


class Links(Record, frozen=True):
    """One-way delays to a node's broker. The node itself reaches it at once."""

    car_ms: float
    # From stations, the operator and other cloudlets.
    wired_ms: float


# Assumed: 20 ms of mobile network, and then 5 ms across town or 40 ms to a data centre.
IN_TOWN = Links(car_ms=25.0, wired_ms=5.0)
FAR_AWAY = Links(car_ms=60.0, wired_ms=40.0)


class LiveStage(Stage):
    def __init__(
        self,
        founding: Founding,
        brokers: Mapping[str, Mapping[str, Broker]],
        folder: Path,
        tasks: asyncio.TaskGroup,
    ) -> None:
        """`brokers` has, for each member, its way to the cloudlets' brokers."""
        first = next(iter(founding.federation.roster.cloudlet))
        super().__init__(founding, brokers[first][first], folder, time.time(), tasks)
        self.brokers = brokers

    def _clock(self) -> float:
        return time.time()

    def _brokers_for(self, member: str) -> Mapping[str, Broker]:
        return self.brokers[member]

    async def _drive(self, shell: Shell) -> None:
        await shell.run()

    async def connect(self) -> None:
        def is_linked(shell: Shell) -> bool:
            wanted = len(shell.network.brokers) if shell.core.USES_EVERY_BROKER else 1
            return len(shell.network.links) == wanted and shell.is_idle

        await until("every link", lambda: all(map(is_linked, self.shells.values())))
        await self.settle()


async def until(what: str, is_done: Callable[[], bool]) -> None:
    give_up_at = time.monotonic() + PATIENCE_S
    while not is_done():
        if time.monotonic() > give_up_at:
            raise StalledError(f"gave up waiting for {what}")
        await asyncio.sleep(POLL_S)


@asynccontextmanager
async def open_live_stage(
    cloudlets: int, links: Links, sites: Sequence[Site] = (), cars: int = 0
) -> AsyncIterator[LiveStage]:
    allow_open_files()
    # Or an earlier stage's remains would be collected in the middle of a timing.
    gc.collect()
    founding = found(
        sites=sites,
        vehicles=cars,
        brokers=[None] * cloudlets,
        schema=station_schema(),
        terms=privacy.default_terms(),
        schedule=Schedule.every(WEEK_S, starts_at=time.time()),
        # No round opens, so nothing is encrypted under it.
        key_bits=MIN_KEY_BITS,
        # It would only add itself to every block's time.
        t_pool_s=0.0,
    )
    async with AsyncExitStack() as stack:
        enter, own, mobile, wired = stack.enter_async_context, {}, {}, {}
        for name in founding.federation.roster.cloudlet:
            own[name] = await enter(embedded_broker())
            mobile[name] = await enter(delayed(own[name], links.car_ms / 1000))
            wired[name] = await enter(delayed(own[name], links.wired_ms / 1000))
        brokers = dict.fromkeys(founding.identities, wired)
        brokers |= dict.fromkeys(founding.federation.vehicles, mobile)
        brokers |= {name: wired | {name: broker} for name, broker in own.items()}
        # A deployed station holds every broker. One carries its offers just as well, and hundreds
        # more connections in this process would only get in the way of the timings.
        for station, name in zip(founding.sites, cycle(wired)):
            brokers[station] = {name: wired[name]}
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stage = LiveStage(founding, brokers, folder, await enter(asyncio.TaskGroup()))
        try:
            yield stage
        finally:
            await stage.stop(*stage.shells)
