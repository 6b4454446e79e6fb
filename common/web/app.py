"""A daemon's web application: the guards, `/healthz` and `/metrics`, and its role's page."""

import asyncio
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from common.control import Status
from common.errors import InputError
from common.shell import Shell
from common.web import guards
from common.web.health import problems_in

SHARED_FILES = Path(__file__).with_name("static")
MAX_BODY_BYTES = 4096
PATIENCE_S = 10.0
# From all clients together. Each is answered on the loop that does the daemon's real work.
REQUESTS_PER_SECOND = 200


class Page(NamedTuple):
    # Holds `index.html`, and what that loads from `page/`.
    folder: Path
    routes: Iterable[web.RouteDef]


def json_response(result: object, status: int = HTTPStatus.OK) -> web.Response:
    body = msgspec.json.encode(result)
    return web.Response(body=body, status=status, content_type="application/json")


async def body_of(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(PATIENCE_S):
            return await request.read()
    except (OSError, HttpProcessingError):
        raise web.HTTPRequestTimeout(text="the request did not arrive whole") from None


def _file(path: str, file: Path) -> web.RouteDef:
    async def answer(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(file)

    return web.get(path, answer)


class _Door:
    def __init__(self, token: bytes | None, on_fault: Callable[[Exception], None]) -> None:
        self._token = token
        self._on_fault = on_fault
        self._second = self._requests = 0

    def _count(self) -> None:
        second = int(time.monotonic())
        self._requests = self._requests + 1 if second == self._second else 1
        self._second = second
        if self._requests > REQUESTS_PER_SECOND:
            cause = f"more than {REQUESTS_PER_SECOND} requests a second"
            raise web.HTTPTooManyRequests(text=cause, headers={"Retry-After": "1"})

    @web.middleware
    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guards.require_welcome(request, self._token)
            # Only now, so that a stranger cannot use the allowance up.
            self._count()
            return await handler(request)
        except web.HTTPError as refusal:
            refusal.text = msgspec.json.encode({"error": refusal.text}).decode()
            refusal.content_type = "application/json"
            raise
        except InputError as error:
            return json_response({"error": str(error)}, HTTPStatus.UNPROCESSABLE_ENTITY)
        except Exception as fault:
            self._on_fault(fault)
            cause = "the daemon has failed; see its log"
            return json_response({"error": cause}, HTTPStatus.INTERNAL_SERVER_ERROR)


def application(
    shell: Shell, page: Page | None, token: bytes | None, on_fault: Callable[[Exception], None]
) -> web.Application:
    def status() -> dict[str, Any]:
        shown: dict[str, Any] = msgspec.to_builtins(shell.handle(Status()))
        return shown

    async def health(_: web.Request) -> web.Response:
        problems = problems_in(status())
        code = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        return json_response({"healthy": not problems, "problems": problems}, code)

    async def scrape(_: web.Request) -> web.Response:
        # A car that nobody scrapes is spared the library.
        from common.web import metrics

        body = metrics.exposition(status(), shell.latencies)
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def index(_: web.Request) -> web.StreamResponse:
        if page is None:
            raise web.HTTPNotFound(text="a station has no page, only /healthz and /metrics")
        return web.FileResponse(page.folder / "index.html")

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guards.HEADERS)

    app = web.Application(
        middlewares=[_Door(token, on_fault).answer], client_max_size=MAX_BODY_BYTES
    )
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/", index), web.get("/healthz", health), web.get("/metrics", scrape)])
    if page is not None:
        # A route each, so that no path from a request ever reaches the disk.
        for name, folder in (("page", page.folder), ("shared", SHARED_FILES)):
            app.add_routes(_file(f"/{name}/{each.name}", each) for each in folder.iterdir())
        app.add_routes(page.routes)
    return app
