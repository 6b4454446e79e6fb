"""Station files of either layout, merged into one list of sites."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from common.errors import InputError
from common.files import chargers, forecourts
from common.files.table import quoted, read_table
from common.site import Site

MAX_ROWS = 200_000

_Entry = TypeVar("_Entry", chargers.ChargePoint, forecourts.Forecourt)


@dataclass(frozen=True)
class Stations:
    """Charging sites by name, then forecourts by name.

    `points` maps a charge point's id to its index in `sites` and in that site's `banks`.
    `skipped` counts rows by reason, except "implausible price", which counts single prices.
    """

    sites: tuple[Site, ...]
    points: Mapping[str, tuple[int, int]]
    skipped: Counter[str]


def read_stations(paths: Sequence[Path]) -> Stations:
    points: dict[str, chargers.ChargePoint] = {}
    courts: dict[str, forecourts.Forecourt] = {}
    skipped: Counter[str] = Counter()
    for path in dict.fromkeys(paths):
        table = read_table(path, (chargers.LAYOUT, forecourts.LAYOUT), max_rows=MAX_ROWS)
        if table.layout is chargers.LAYOUT:
            _merge(points, chargers.read_points(table), skipped)
        else:
            _merge(courts, forecourts.read_forecourts(table, skipped), skipped)
    sites: list[Site] = []
    indexes: dict[str, tuple[int, int]] = {}
    for site, banks in chargers.gather(points.values()):
        indexes |= {point: (len(sites), bank) for point, bank in banks.items()}
        sites.append(site)
    sites += (court.site for court in sorted(courts.values(), key=lambda c: (c.site.name, c.id)))
    if paths and not sites:
        reasons = ", ".join(f"{reason}: {rows}" for reason, rows in skipped.most_common())
        raise InputError(f"{', '.join(map(str, paths))}: no row is a usable station ({reasons})")
    return Stations(tuple(sites), indexes, skipped)


def _merge(known: dict[str, _Entry], entries: Iterable[_Entry], skipped: Counter[str]) -> None:
    for entry in entries:
        earlier = known.setdefault(entry.id, entry)
        if earlier != entry:
            raise InputError(
                f"{entry.place}: id {quoted(entry.id)} is described differently at "
                f"{earlier.place}; remove one, or give each its own id"
            )
        if earlier is not entry:
            skipped["duplicate"] += 1
