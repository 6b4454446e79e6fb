"""A charger that speaks OCPP 1.6J or 2.0.1, and goes on charging while it is offline.

A transaction's messages are queued until they are answered, so one whose answer was lost is sent
again. Statuses are not queued: on connecting it sends its backlog, then how each connector is now.
"""

# The `ocpp` library ships no types.
# mypy: disable-error-code="import-untyped"

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote

from ocpp.exceptions import OCPPError
from websockets import Subprotocol, WebSocketException
from websockets.asyncio.client import connect

from common.tasks import race
from firmware_sim.hardware.back_office import SILENT
from firmware_sim.hardware.charger_messages import Charge, Messages16, Messages201, Moment

RETRY_S = 0.1


class Charger:
    def __init__(
        self,
        id: str,  # noqa: A002
        url: str,
        version: Literal["1.6", "2.0.1"],
        clock: Callable[[], float],
    ) -> None:
        self.id, self.url, self.version = id, url, version
        # Added to its timestamps.
        self.clock_error_s = 0.0
        # From when it has caught up, until the connection is lost.
        self.is_connected = False
        # Its answered calls and their answers.
        self.frames = 0
        self._clock = clock
        self._says = Messages16() if version == "1.6" else Messages201()
        self._has_booted = False
        self._meters_kwh: dict[int, float] = {}
        self._charges: dict[int, Charge] = {}
        self._queue: deque[tuple[Callable[[Moment], object], Moment]] = deque()
        self._changed: set[int] = set()
        self._has_news, self._is_idle = asyncio.Event(), asyncio.Event()

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def start(self, connector: int) -> None:
        if connector < 1 or connector in self._charges:
            raise ValueError(f"{self.id} has no free connector {connector}; they count from 1")
        self._charges[connector] = Charge(connector)
        self._meters_kwh.setdefault(connector, 0.0)
        self._changed.add(connector)
        await self._report(self._says.start, self._charges[connector])

    async def deliver(self, connector: int, kwh: float) -> None:
        """Reports energy that has flowed until now."""
        charge = self._charge_at(connector)
        self._meters_kwh[connector] += kwh
        await self._report(self._says.meter, charge)

    async def stop(self, connector: int) -> None:
        charge = self._charge_at(connector)
        del self._charges[connector]
        self._changed.add(connector)
        await self._report(self._says.stop, charge)

    async def run(self) -> None:
        """Keeps connected until it is cancelled."""
        while True:
            with suppress(OSError, WebSocketException, OCPPError):
                await race(self._hold_connection())
            await asyncio.sleep(RETRY_S)

    def _charge_at(self, connector: int) -> Charge:
        if connector not in self._charges:
            raise ValueError(f"{self.id} is not charging at connector {connector}")
        return self._charges[connector]

    def _timestamp(self) -> str:
        now = datetime.fromtimestamp(self._clock() + self.clock_error_s, UTC)
        return now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    async def _report(self, message: Callable[[Moment], object], charge: Charge) -> None:
        meter_wh = round(self._meters_kwh[charge.connector] * 1000)
        moment = Moment(charge, self._timestamp(), meter_wh, charge.events, not self.is_connected)
        charge.events += 1
        self._queue.append((message, moment))
        if self.is_connected:
            self._is_idle.clear()
            self._has_news.set()
            await self._is_idle.wait()

    async def _hold_connection(self) -> None:
        async with connect(
            f"{self.url}/{quote(self.id, safe='')}",
            subprotocols=[Subprotocol(f"ocpp{self.version}")],
            compression=None,
            proxy=None,
            close_timeout=1,
            logger=SILENT,
        ) as connection:
            endpoint = self._says.ENDPOINT(self.id, connection, logger=SILENT)
            try:
                await race(endpoint.start(), self._keep_sending(endpoint))
            finally:
                self.is_connected = False
                self._is_idle.set()

    async def _keep_sending(self, endpoint: Any) -> None:
        async def call(message: object) -> object:
            answer = await endpoint.call(message, suppress=False, skip_schema_validation=True)
            self.frames += 2
            return answer

        if not self._has_booted:
            await call(self._says.boot())
            self._has_booted = True
        self._changed.update({1, *self._meters_kwh})
        while True:
            if self._queue:
                message, moment = self._queue[0]
                answer = await call(message(moment))
                moment.charge.number = getattr(answer, "transaction_id", moment.charge.number)
                self._queue.popleft()
            elif self._changed:
                connector = self._changed.pop()
                is_busy = connector in self._charges
                await call(self._says.status(connector, is_busy, self._timestamp()))
            else:
                self.is_connected = True
                self._is_idle.set()
                self._has_news.clear()
                await self._has_news.wait()
