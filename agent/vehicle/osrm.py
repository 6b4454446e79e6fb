"""Asks an OSRM server's `table` service for the drives. That server sees where the car is."""

import asyncio
import ssl
from typing import Annotated

import aiohttp
import msgspec
from msgspec import Meta

from agent.config import RoadsConfig
from agent.inputs.site.health import InputHealth
from agent.vehicle.core import VehicleCore
from agent.vehicle.roads import Drive, Drives, Question
from common.errors import InputError
from common.sequences import chunks
from common.shell import Shell

# With the origin, the hundred places that hosted servers commonly take.
STATIONS_PER_REQUEST = 99
MAX_REPLY_BYTES = 1024 * 1024
# OSRM moves a place to the nearest road that it knows, however far. Past this, it is off the map.
MAX_SNAP_M = 500.0
PAUSE_S = 1.0
PAUSE_AFTER_FAULT_S = 30.0

Cell = Annotated[float, Meta(ge=-1000, le=1e9)] | None


class Waypoint(msgspec.Struct):
    distance: float = 0.0


class Table(msgspec.Struct):
    # In seconds and metres, with one row.
    durations: tuple[list[Cell]]
    distances: tuple[list[Cell]]
    sources: tuple[Waypoint]
    destinations: list[Waypoint]


def drives_in(reply: bytes, stations: list[str]) -> Drives:
    """The first destination is the origin itself. Raises ValueError."""
    table = msgspec.json.decode(reply, type=Table)
    columns = (table.durations[0][1:], table.distances[0][1:], table.destinations[1:])
    return {
        station: (
            None
            if seconds is None or metres is None
            else Drive(max(0.0, metres) / 1000, max(0.0, seconds) / 60)
        )
        for station, seconds, metres, place in zip(stations, *columns, strict=True)
        if max(place.distance, table.sources[0].distance) <= MAX_SNAP_M
    }


class Osrm:
    def __init__(self, config: RoadsConfig, shell: Shell) -> None:
        assert isinstance(shell.core, VehicleCore)
        self._config = config
        self._roads = shell.core.adviser.roads
        self._shell = shell
        self._health = InputHealth(shell.core.context, "roads")
        self._questions: asyncio.Queue[Question] = asyncio.Queue(maxsize=1)
        try:
            self._tls = ssl.create_default_context(cafile=config.ca_file)
        except OSError:
            raise InputError(f"{config.ca_file}: not a readable certificate in PEM") from None

    def _ask(self, question: Question) -> bool:
        """Only the newest waits."""
        if self._questions.full():
            self._questions.get_nowait()
        self._questions.put_nowait(question)
        return not self._health.is_failing

    async def _table(self, session: aiohttp.ClientSession, question: Question) -> Drives:
        drives: dict[str, Drive | None] = {}
        for stations in chunks(list(question.stations), STATIONS_PER_REQUEST):
            places = (question.origin, *(question.stations[each] for each in stations))
            path = ";".join(f"{each.longitude:.5f},{each.latitude:.5f}" for each in places)
            async with session.get(
                f"{self._config.osrm_url.rstrip('/')}/table/v1/{self._config.profile}/{path}"
                "?sources=0&annotations=duration,distance&generate_hints=false",
                ssl=self._tls,
                # The position goes only where the owner has sent it.
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise InputError(f"the server answers with status {response.status}")
                reply = bytearray()
                async for part in response.content.iter_any():
                    reply += part
                    if len(reply) > MAX_REPLY_BYTES:
                        raise ValueError
            drives |= drives_in(bytes(reply), [*stations])
        # With no road to any, it is the car that is cut off, as on a private drive.
        return drives if any(drives.values()) else {}

    async def _fault_in_answering(
        self, session: aiohttp.ClientSession, question: Question
    ) -> str | None:
        """In our own words, as the library's would quote the URL, and so the position."""
        try:
            async with asyncio.timeout(self._config.timeout_s):
                self._roads.answer(question, await self._table(session, question))
        except InputError as error:
            return str(error)
        except TimeoutError:
            return f"the server gave no answer within {self._config.timeout_s:g} s"
        except aiohttp.ClientSSLError:
            return "the server's certificate is not trusted"
        except (aiohttp.ClientError, OSError):
            return "the server cannot be reached"
        except (ValueError, RecursionError):
            return "the server's answer is not an OSRM table"
        return None

    async def run(self) -> None:
        self._shell.core.add(self._health)
        self._roads.ask = self._ask
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
            while True:
                question = await self._questions.get()
                if self._roads.has_answered(question):
                    continue
                fault = await self._fault_in_answering(session, question)
                if fault is None:
                    self._health.succeeded(self._shell.clock())
                else:
                    self._health.failed(f"{fault}, so drives are estimated")
                # A request may be waiting for this.
                self._shell.advance()
                await asyncio.sleep(PAUSE_AFTER_FAULT_S if fault else PAUSE_S)
