"""A station layout, as its TOML file states it. Columns go by role, such as `latitude`."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta

from common.config import explain
from common.errors import InputError
from common.files.layout_files import layout_paths
from common.files.table import Layout, decode, read_bytes
from common.site import DAYS, Fuel, Latitude, Longitude, Money, Name, Plug, PowerKw, Record

MAX_BYTES = 2**20

Headings = Annotated[tuple[Name, ...], Meta(min_length=1)]
# Case is ignored, and `*` is any text.
Patterns = tuple[str, ...]
# South, west, north and east.
Box = tuple[Latitude, Longitude, Latitude, Longitude]

FEES = ("visit_fee", "parking_per_hour")
NUMBER_ROLES = ("latitude", "longitude", "price_per_kwh", *FEES, "pumps", *get_args(Fuel))
_TEXT_ROLES = (
    *("id", "access", "price_text", "hours", "hours_days", "timezone"),
    *(f"{day}_{part}" for day in DAYS for part in ("opens", "closes", "all_day")),
)


class Rule(Record, frozen=True):
    """Holds where every role in `when` fits one of its patterns, and none in `unless` does."""

    then: Name
    when: dict[str, Patterns] = {}
    unless: dict[str, Patterns] = {}


class Socket(Record, frozen=True):
    """The roles of the columns that a plug has to itself."""

    count: str
    power: str


class Outlet(Record, frozen=True):
    """The roles that describe one group of identical ports in a row."""

    ports: str = ""
    plugs: str = ""
    power: str = ""
    sockets: dict[Plug, Socket] = {}
    # Which of the row's plugs belong to this group, where one column lists them all.
    only: tuple[Plug, ...] = ()
    assumed_kw: PowerKw | None = None

    @property
    def number_roles(self) -> list[str]:
        own = (role for each in self.sockets.values() for role in (each.count, each.power))
        return [role for role in (self.ports, self.power, *own) if role]


class Units(Record, frozen=True):
    power: Literal["kW", "W"] = "kW"
    price: Literal["whole", "pence", "cents", "pence or pounds"] = "whole"


class Region(Record, frozen=True):
    name: Name
    boxes: tuple[Box, ...]
    sea: tuple[Box, ...] = ()


class Assumed(Record, frozen=True):
    access: Name = "public"
    timezone: Name | None = None
    price_per_kwh: Money = 0.30
    slow_kw: PowerKw = 7.0
    rapid_kw: PowerKw = 50.0
    slow_plugs: Annotated[tuple[Plug, ...], Meta(min_length=1)] = ("type2",)
    rapid_plugs: Annotated[tuple[Plug, ...], Meta(min_length=1)] = ("ccs2", "chademo")
    pumps: Annotated[int, Meta(ge=1, le=500)] = 4
    price_per_litre: dict[Fuel, Money] = {}


class StationLayout(Record, frozen=True):
    format: Literal[1]
    name: Name
    reader: Literal["chargers", "forecourts", "ocpi", "open_charge_map", "osm"] = "chargers"
    # A bad row stops the reading, since the user can mend it. Otherwise it is counted.
    strict: bool = False
    # Ids are the publisher's own numbers, which say nothing of another layout's.
    own_ids: bool = False
    # A row that repeats an id is one more charger.
    ids_repeat: bool = False
    no_id: Patterns = ()
    required: dict[str, Headings] = {}
    optional: dict[str, Headings] = {}
    site_name: tuple[str, ...] = ("site",)
    outlets: tuple[Outlet, ...] = (Outlet("ports", "plugs", "power"),)
    skip: tuple[Rule, ...] = ()
    access: tuple[Rule, ...] = ()
    free: Patterns = ()
    plugs: dict[Plug | Literal["other"], tuple[str, ...]] = {}
    fuels: dict[Fuel, tuple[str, ...]] = {}
    power_words: dict[str, PowerKw] = {}
    timezones: dict[str, Headings] = {}
    units: Units = Units()
    credible_price: tuple[Money, Money] | None = None
    region: Region | None = None
    assumed: Assumed = Assumed()
    # The roles of the layout that this one extends, which it need not read.
    inherited: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for zone in filter(None, (self.assumed.timezone, *self.timezones)):
            try:
                ZoneInfo(zone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise ValueError(f"{zone!r} is not an IANA name such as Europe/London") from None
        if not self.is_table:
            return
        if absent := {"latitude", "longitude"} - set(self.required):
            raise ValueError(f"`required` lacks {', '.join(sorted(absent))}")
        tested = {role for rule in self.skip + self.access for role in (*rule.when, *rule.unless)}
        if absent := tested - set(self.columns):
            raise ValueError(f"a rule tests {', '.join(sorted(absent))}, which has no column")
        # A misspelt `access` would make every site public.
        used = {*tested, *_TEXT_ROLES, *self.number_roles, *self.site_name}
        used |= {outlet.plugs for outlet in self.outlets} | self.inherited
        if unused := set(self.columns) - used:
            raise ValueError(f"nothing reads the role {', '.join(sorted(unused))}; check its name")

    @property
    def is_table(self) -> bool:
        return self.reader in ("chargers", "forecourts")

    @property
    def columns(self) -> dict[str, Headings]:
        return self.required | self.optional

    @property
    def number_roles(self) -> list[str]:
        return [*NUMBER_ROLES, *(role for each in self.outlets for role in each.number_roles)]

    @property
    def header(self) -> Layout:
        """Messages name a column by its first heading."""
        required, optional = (
            {names[0]: names[1:] for names in columns.values()}
            for columns in (self.required, self.optional)
        )
        return Layout(required, optional)


def load_layouts() -> list[StationLayout]:
    """The user's own come first. One with a shipped file's name changes only what it states."""
    namesakes: dict[str, list[Path]] = {}
    for path in layout_paths("stations"):
        namesakes.setdefault(path.name, []).append(path)
    return [_load(paths, namesakes) for paths in namesakes.values()]


def _load(own_first: list[Path], namesakes: dict[str, list[Path]]) -> StationLayout:
    try:
        stated = {"name": own_first[0].stem} | _overlay(map(_read, reversed(own_first)))
        if "extends" in stated:
            if not (bases := namesakes.get(f"{stated.pop('extends')}.toml")):
                raise InputError(f"{own_first[0]}: `extends` names no layout's file")
            base = _overlay(map(_read, reversed(bases)))
            roles = list(msgspec.convert({"name": "base"} | base, StationLayout).columns)
            stated = _overlay([base, stated, {"inherited": roles}])
        return msgspec.convert(stated, StationLayout)
    except msgspec.ValidationError as error:
        raise explain(own_first[0], error) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(path, read_bytes(path, MAX_BYTES)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise explain(path, error) from None


def _overlay(documents: Iterable[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for document in documents:
        for key, value in document.items():
            is_table = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if is_table else value
    return merged
