"""The HTTP endpoint at which a forecourt's controller reports its pumps.

An event is known by its pump and its time, so a sender repeats it until it is answered.
"""

import asyncio
from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import Meta

from agent.inputs.events import Amount, VisitEnded, VisitStarted
from agent.inputs.site.config import PumpsInput
from agent.inputs.site.health import InputHealth
from common.control import decode_request
from common.errors import BadMessageError, InputError
from common.quota import RateLimit
from common.schedule import Timestamp
from common.shell import Shell
from common.site import Fuel, Record, Site
from common.token_files import read_or_make_token
from common.web.guards import carries_token
from common.web.listening import listen_at, server_tls
from common.web.serving import serving

PATH = "/pumps"
MAX_EVENT_BYTES = 1024
EVENTS_PER_SECOND = 100
PATIENCE_S = 10.0


class PumpEvent(Record, frozen=True, tag_field="event"):
    # Numbered from 1, through the site's banks in order.
    pump: Annotated[int, Meta(ge=1)]
    at: Timestamp


class Start(PumpEvent, frozen=True, tag="start"):
    fuel: Fuel


class Stop(PumpEvent, frozen=True, tag="stop"):
    litres: Amount


def visit_event(site: Site, event: Start | Stop) -> VisitStarted | VisitEnded:
    banks = [index for index, bank in enumerate(site.banks) for _ in range(bank.ports)]
    if event.pump > len(banks):
        raise InputError(f"no pump {event.pump}: this site has {len(banks)}, from 1")
    # One name for all of a pump's visits, so that a start replaces one whose stop was lost.
    visit = f"pump {event.pump}"
    if isinstance(event, Stop):
        return VisitEnded(visit=visit, at=event.at, amount=event.litres)
    return VisitStarted(visit=visit, at=event.at, bank=banks[event.pump - 1], product=event.fuel)


class PumpEndpoint:
    def __init__(self, config: PumpsInput, site: Site, shell: Shell) -> None:
        self._config = config
        self._site = site
        self._shell = shell
        self._token = read_or_make_token(config.token_file)
        self._limit = RateLimit(shell.core.context, EVENTS_PER_SECOND)
        self._health = InputHealth(shell.core.context, "pumps")
        self._faults: asyncio.Queue[Exception] = asyncio.Queue()

    async def run(self) -> None:
        """Until cancelled. A fault of ours, such as a full disk, ends it and so the daemon."""
        app = web.Application(client_max_size=MAX_EVENT_BYTES)
        app.router.add_post(PATH, self._answer)
        with listen_at(self._config.listen) as listener:
            async with serving(app, listener, server_tls(self._config.tls_file)):
                self._shell.core.add(self._health)
                raise await self._faults.get()

    async def _answer(self, request: web.Request) -> web.Response:
        if not carries_token(request, self._token):
            cause = "send the token as `Authorization: Bearer TOKEN`"
            return self._refuse(HTTPStatus.UNAUTHORIZED, cause, {"WWW-Authenticate": "Bearer"})
        try:
            self._shell.core.context.now = self._shell.clock()
            self._limit.spend("pumps")
            async with asyncio.timeout(PATIENCE_S):
                body = await request.read()
        except BadMessageError:
            cause = f"more than {EVENTS_PER_SECOND} events a second"
            return self._refuse(HTTPStatus.TOO_MANY_REQUESTS, cause, {"Retry-After": "1"})
        except web.HTTPRequestEntityTooLarge:
            cause = f"an event is limited to {MAX_EVENT_BYTES} bytes"
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
        except (OSError, HttpProcessingError):
            return self._refuse(HTTPStatus.REQUEST_TIMEOUT, "the event did not arrive whole")
        return self._take(body)

    def _take(self, body: bytes) -> web.Response:
        try:
            event = decode_request(body, Start | Stop, "event")
        except InputError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        try:
            self._shell.handle(visit_event(self._site, event))
        except InputError as error:
            return self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        except Exception as fault:
            self._faults.put_nowait(fault)
            return self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "not stored; send it again later")
        self._health.counts["events"] += 1
        self._health.succeeded(self._shell.clock())
        return web.Response(status=HTTPStatus.NO_CONTENT)

    def _refuse(
        self, status: HTTPStatus, cause: str, headers: dict[str, str] | None = None
    ) -> web.Response:
        """Counted and not logged, as anyone who reaches the port could fill the log."""
        self._health.counts["refused"] += 1
        self._health.details["last_refusal"] = ascii(cause[:200])
        return web.json_response({"error": cause}, status=status, headers=headers)
