"""What a request may ask for in its query string."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta

from cloudlet.page.survey import DeviceRole, DeviceRow, DeviceState, StationRow, StationState
from common.errors import InputError
from common.members import Id
from common.site import Record

MAX_ROWS = 500

T = TypeVar("T")
Q = TypeVar("Q", bound=Record)


class Paging(Record, frozen=True, kw_only=True):
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 50

    def cut(self, rows: Sequence[T]) -> Sequence[T]:
        return rows[self.offset : self.offset + self.limit]


class Search(Paging, frozen=True, kw_only=True):
    q: Annotated[str, Meta(max_length=200)] = ""

    @property
    def text(self) -> str:
        return self.q.strip().casefold()


class StationSearch(Search, frozen=True, kw_only=True):
    state: StationState | None = None
    zone: Id | None = None

    def wants(self, row: StationRow) -> bool:
        is_chosen = self.state in (None, row.state) and self.zone in (None, row.zone)
        return is_chosen and (not self.q or row.has(self.text))


class DeviceSearch(Search, frozen=True, kw_only=True):
    state: DeviceState | None = None
    role: DeviceRole | None = None

    def wants(self, row: DeviceRow) -> bool:
        is_chosen = self.state in (None, row.state) and self.role in (None, row.role)
        return is_chosen and (not self.q or row.has(self.text))


class MapQuery(Record, frozen=True):
    zone: Id | None = None


def query_of(request: web.Request, kind: type[Q]) -> Q:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except ValueError as error:
        raise InputError(f"the query is wrong: {error}") from None
