"""Every zone, station and device as of one moment, with those that need attention first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Literal, TypeVar, get_args

from cloudlet.core import CloudletCore
from cloudlet.page.pacing import Pace
from common import offers
from common.members import Place, Station
from common.messages import Offer
from common.reports import REPORT_EVERY_S
from common.site import Kind, Record
from common.wire import Signed
from common.zones import Zone

# One report may be lost.
QUIET_AFTER_S = 2.5 * REPORT_EVERY_S

# In the order in which they are listed.
StationState = Literal["silent", "open", "closed", "elsewhere", "vacant"]
DeviceState = Literal["blocked", "quiet", "unheard", "heard"]
DeviceRole = Literal["station", "vehicle"]
STATION_STATES: tuple[StationState, ...] = get_args(StationState)
DEVICE_STATES: tuple[DeviceState, ...] = get_args(DeviceState)

T = TypeVar("T")


class StationRow(Record, frozen=True, gc=False):
    id: str
    zone: str
    kind: Kind
    latitude: float
    longitude: float
    state: StationState
    # The ledger has none of these. They come from a live offer.
    name: str | None = None
    ports: int | None = None
    wait_min: int | None = None
    offered_at: float | None = None

    def has(self, text: str) -> bool:
        return text in f"{self.id} {self.zone} {self.kind} {self.name or ''}".casefold()


class DeviceRow(Record, frozen=True, gc=False):
    id: str
    role: DeviceRole
    name: str | None
    state: DeviceState
    seen_at: float | None = None
    version: str | None = None
    failed_check: str | None = None

    def has(self, text: str) -> bool:
        words = (self.id, self.role, self.name, self.version, self.failed_check)
        return text in " ".join(filter(None, words)).casefold()


class ZoneRow(Record, frozen=True, gc=False):
    id: str
    latitude: float
    longitude: float
    servers: tuple[str, ...]
    is_served: bool
    sites: int
    silent: int
    longest_wait_min: int | None


@dataclass(frozen=True)
class Survey:
    at: float
    zones: list[ZoneRow]
    stations_in: dict[str, list[StationRow]]
    stations: list[StationRow]
    devices: list[DeviceRow]
    station_counts: Counter[StationState]
    device_counts: dict[DeviceRole, Counter[DeviceState]]
    versions: Counter[str]


def _wait_min(offer: Offer, now: float) -> int:
    """At the busiest bank, for a car that arrives now."""
    queues = (index for index, bank in enumerate(offer.banks) if bank.waits_min)
    return round(max((offers.queue_wait_min(offer, index, now) for index in queues), default=0))


def _station_row(
    zone: str, site: Place | Station, is_served: bool, signed: Signed[Offer] | None, now: float
) -> StationRow:
    place = (site.id, zone, site.kind, site.latitude, site.longitude)
    if isinstance(site, Place):
        return StationRow(*place, "vacant")
    if signed is None or not offers.is_live(signed, now):
        return StationRow(*place, "silent" if is_served else "elsewhere")
    offered = signed.message.site
    ports = sum(bank.ports for bank in offered.banks)
    if offered.hours and not offered.is_open(now):
        return StationRow(*place, "closed", offered.name, ports, None, signed.sent_at)
    wait_min = _wait_min(signed.message, now)
    return StationRow(*place, "open", offered.name, ports, wait_min, signed.sent_at)


def _in_order(piles: dict[tuple[int, int], list[T]]) -> list[T]:
    return list(chain.from_iterable(piles[rank] for rank in sorted(piles)))


class _Surveyor:
    """Rows go on a pile for each rank, as one long sort could not be cut into slices."""

    def __init__(self, core: CloudletCore) -> None:
        self._core, self._now = core, core.context.now
        self.federation = core.context.federation
        self._zones: list[ZoneRow] = []
        self._stations_in: dict[str, list[StationRow]] = {}
        self._stations: dict[tuple[int, int], list[StationRow]] = defaultdict(list)
        self._devices: dict[tuple[int, int], list[DeviceRow]] = defaultdict(list)
        self._versions: Counter[str] = Counter()

    def add_zone(self, zone: Zone) -> None:
        offered = self._core.ranking.offers_in(zone.id)
        is_served, offer_of = offered is not None, (offered or {}).get
        rows = self._stations_in[zone.id] = [
            _station_row(zone.id, site, is_served, offer_of(site.id), self._now)
            for site in zone.sites.values()
        ]
        for row in rows:
            self._stations[STATION_STATES.index(row.state), -(row.wait_min or 0)].append(row)
            if row.state != "vacant":
                self._add_device(row.id, "station", row.name)
        self._zones.append(
            ZoneRow(
                zone.id,
                round(fmean([row.latitude for row in rows]), 5),
                round(fmean([row.longitude for row in rows]), 5),
                self.federation.servers[zone.id],
                is_served,
                len(rows),
                sum(row.state == "silent" for row in rows),
                max((row.wait_min for row in rows if row.wait_min is not None), default=None),
            )
        )

    def add_vehicles(self, vehicles: Iterable[str]) -> None:
        for vehicle in vehicles:
            self._add_device(vehicle, "vehicle", None)

    def _add_device(self, device: str, role: DeviceRole, name: str | None) -> None:
        if (seen := self._core.devices.latest.get(device)) is None:
            row = DeviceRow(device, role, name, "unheard")
        else:
            state: DeviceState = "quiet" if self._now - seen.at > QUIET_AFTER_S else "heard"
            state = "blocked" if seen.failed_check else state
            row = DeviceRow(device, role, name, state, seen.at, seen.version, seen.failed_check)
            self._versions[seen.version] += 1
        self._devices[DEVICE_STATES.index(row.state), role == "vehicle"].append(row)

    def finish(self) -> Survey:
        stations = Counter(dict.fromkeys(STATION_STATES, 0))
        for pile in self._stations.values():
            stations[pile[0].state] += len(pile)
        devices = {role: Counter(dict.fromkeys(DEVICE_STATES, 0)) for role in get_args(DeviceRole)}
        for first, count in ((pile[0], len(pile)) for pile in self._devices.values()):
            devices[first.role][first.state] = count
        rows = (_in_order(self._stations), _in_order(self._devices))
        return Survey(
            self._now, self._zones, self._stations_in, *rows, stations, devices, self._versions
        )


async def survey(core: CloudletCore, pace: Pace) -> Survey:
    surveyor = _Surveyor(core)
    for zone in surveyor.federation.atlas.zones:
        if zone.sites:
            surveyor.add_zone(zone)
            await pace.breathe()
    await pace.in_batches(surveyor.federation.vehicles, surveyor.add_vehicles)
    return surveyor.finish()
