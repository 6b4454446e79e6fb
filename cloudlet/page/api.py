"""The operator's page and its API. Nothing here changes anything."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aiohttp import web
from msgspec.structs import asdict

from cloudlet.core import CloudletCore
from cloudlet.page.exports import as_csv
from cloudlet.page.history import History
from cloudlet.page.overview import overview
from cloudlet.page.pacing import Pace, Shared, matching
from cloudlet.page.problems import problems
from cloudlet.page.queries import DeviceSearch, MapQuery, Paging, Search, StationSearch, query_of
from cloudlet.page.rounds import RoundRow
from cloudlet.page.survey import DeviceRow, StationRow, Survey, survey
from common.model.privacy import DEFAULT_DELTA
from common.shell import Shell
from common.site import Record
from common.web.app import Page, json_response

# With more sites than this, the map has zones, and the stations of those around the chosen one.
MAX_MAPPED_SITES = 1000


class _Api:
    def __init__(self, shell: Shell) -> None:
        assert isinstance(shell.core, CloudletCore)
        self._core, self._clock = shell.core, shell.clock
        self._survey = Shared(self._take_survey)
        self._history = History(shell.core.chain)
        # Each export takes a slice of every turn of the loop that ranks, and holds a whole file.
        self._one_export = asyncio.Lock()

    async def _take_survey(self, pace: Pace) -> Survey:
        self._core.context.now = self._clock()
        return await survey(self._core, pace)

    def _table(self, rows: Sequence[object], total: int, **more: object) -> web.Response:
        return json_response({"now": self._clock(), "total": total, "rows": rows, **more})

    async def _table_or_file(
        self,
        request: web.Request,
        asked: Paging,
        kind: type[Record],
        rows: Sequence[Record],
        **more: object,
    ) -> web.Response:
        if not request.path.endswith(".csv"):
            return self._table(asked.cut(rows), len(rows), **more)
        async with self._one_export:
            body = await as_csv(kind, rows)
        headers = {"Content-Disposition": f'attachment; filename="{request.url.name}"'}
        return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)

    async def overview(self, _: web.Request) -> web.Response:
        surveyed, context = await self._survey.get(), self._core.context
        context.now = self._clock()
        seen = overview(self._core, surveyed)
        return json_response({"problems": problems(context, seen)} | asdict(seen))

    async def map(self, request: web.Request) -> web.Response:
        chosen, surveyed = query_of(request, MapQuery).zone, await self._survey.get()
        stations, is_whole = surveyed.stations, len(surveyed.stations) <= MAX_MAPPED_SITES
        if not is_whole:
            zone = self._core.context.federation.zone.get(chosen or "")
            around = () if zone is None else (zone.id, *zone.neighbours)
            stations = [row for each in around for row in surveyed.stations_in.get(each, ())]
        return json_response({"zones": surveyed.zones, "stations": stations, "is_whole": is_whole})

    async def stations(self, request: web.Request) -> web.Response:
        asked = query_of(request, StationSearch)
        rows = await matching((await self._survey.get()).stations, asked.wants)
        return await self._table_or_file(request, asked, StationRow, rows)

    async def devices(self, request: web.Request) -> web.Response:
        asked = query_of(request, DeviceSearch)
        rows = await matching((await self._survey.get()).devices, asked.wants)
        return await self._table_or_file(request, asked, DeviceRow, rows)

    async def rounds(self, request: web.Request) -> web.Response:
        asked, history = query_of(request, Paging), self._history
        await history.read_on()
        rows, unread = [*reversed(history.rounds.rows.values())], history.unread_blocks
        if unread and request.path.endswith(".csv"):
            cause = f"{unread} blocks have yet to be read; ask again"
            raise web.HTTPServiceUnavailable(text=cause, headers={"Retry-After": "1"})
        more = {"unread_blocks": unread, "delta": DEFAULT_DELTA}
        return await self._table_or_file(request, asked, RoundRow, rows, **more)

    async def blocks(self, request: web.Request) -> web.Response:
        asked, history = query_of(request, Paging), self._history
        await history.read_on()
        heights = range(len(history.blocks))[::-1]
        rows = [history.heading_of(height) for height in asked.cut(heights)]
        return self._table(rows, len(heights), unread_blocks=history.unread_blocks)

    async def block(self, request: web.Request) -> web.Response:
        asked, history = query_of(request, Paging), self._history
        await history.read_on()
        if (height := int(request.match_info["height"])) >= len(history.blocks):
            raise web.HTTPNotFound(text=f"it has read up to block {len(history.blocks) - 1}")
        block = history.blocks[height]
        rows = list(map(partial(history.row_of, height), asked.cut(block.transactions)))
        return self._table(rows, len(block.transactions), block=history.heading_of(height))

    async def transactions(self, request: web.Request) -> web.Response:
        asked, history = query_of(request, Search), self._history
        await history.read_on()
        name = asked.text
        found = await matching(reversed(history.entries), lambda it: not name or it.is_named(name))
        rows = [history.row_of(each.height, each.transaction) for each in asked.cut(found)]
        return self._table(rows, len(found), unread_blocks=history.unread_blocks)


def operator_page(shell: Shell) -> Page:
    api = _Api(shell)
    tables = {"stations": api.stations, "devices": api.devices, "rounds": api.rounds}
    routes = [
        web.get("/api/overview", api.overview),
        web.get("/api/map", api.map),
        *(web.get(f"/api/{name}{end}", it) for name, it in tables.items() for end in ("", ".csv")),
        web.get("/api/blocks", api.blocks),
        web.get("/api/blocks/{height:[0-9]{1,15}}", api.block),
        web.get("/api/transactions", api.transactions),
    ]
    return Page(Path(__file__).with_name("static"), routes)
