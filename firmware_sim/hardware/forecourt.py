"""A forecourt's controller: reports its pumps to a station agent."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from http import HTTPStatus

import aiohttp
from yarl import URL

from agent.inputs.site.pumps import PATH

TIMEOUT_S = 10.0
_TRY_LATER = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Forecourt:
    """Events leave in order, and wait in a queue while the agent does not answer."""

    def __init__(self, url: str, token: str, clock: Callable[[], float]) -> None:
        # The agent's reasons for the events that it turned down, which are not sent again.
        self.refused: list[str] = []
        self._url = URL(url).with_path(PATH)
        self._headers = {"Authorization": f"Bearer {token.strip()}"}
        self._clock = clock
        self._queue: deque[dict[str, object]] = deque()
        self._sending = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def start(self, pump: int, fuel: str) -> None:
        self._queue.append({"event": "start", "pump": pump, "at": self._clock(), "fuel": fuel})
        await self.flush()

    async def stop(self, pump: int, litres: float) -> None:
        self._queue.append({"event": "stop", "pump": pump, "at": self._clock(), "litres": litres})
        await self.flush()

    async def flush(self) -> None:
        async with self._sending:
            while self._queue and await self._is_answered(self._queue[0]):
                self._queue.popleft()

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _is_answered(self, event: Mapping[str, object]) -> bool:
        if self._session is None:
            # A connection kept open would cost one try after each restart of the agent.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(force_close=True),
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(TIMEOUT_S),
            )
        try:
            async with self._session.post(self._url, json=event) as reply:
                if reply.status in _TRY_LATER or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    return False
                if not reply.ok:
                    self.refused.append(await reply.text())
                return True
        except (aiohttp.ClientError, TimeoutError):
            return False
