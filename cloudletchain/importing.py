"""`agent import`: picks an agent's own rows from a log, and hands them to it."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from agent.config import Car, StationConfig, VehicleConfig
from agent.inputs.events import ImportCarVisits, ImportSiteVisits, SiteVisit, VisitMade
from agent.station.history import LONGEST_VISIT_S
from agent.vehicle.history import CHARGING_EFFICIENCY
from common import control
from common.errors import InputError
from common.files.chargers import SITE_SPAN_M
from common.files.dates import DateOrder
from common.files.stations import Stations, read_stations
from common.files.table import quoted
from common.files.visits import LoggedVisit, VisitLog, read_visits
from common.geo import distance_km
from common.sequences import chunks
from common.site import Bank, Record, Site

T = TypeVar("T")

# As many as always fit in one request, given the longest name of a point.
VISITS_PER_REQUEST = 100
LONGEST_POINT = 100
MOST_KWH = 2000


class Choice(NamedTuple):
    points: Sequence[str]
    users: Sequence[str]
    stations: Sequence[Path]


class ImportReport(Record, frozen=True):
    """Each of the `rows` is either `taken` or counted in `skipped`."""

    rows: int
    taken: int
    kept_for_learning: int
    skipped: dict[str, int]

    def in_words(self) -> str:
        taken = f"Took {self.taken:,} of {self.rows:,} rows into the agent's history"
        lines = [f"{taken}; {self.kept_for_learning:,} of them can still join a round."]
        lines += (f"Skipped {rows:,}: {reason}" for reason, rows in self.skipped.items())
        return "\n".join(lines)


def read_log(path: Path, date_order: DateOrder | None, timezone: str | None) -> VisitLog:
    """Leaves out what no agent could use."""
    log, visits = read_visits(path, date_order, timezone), []
    for visit in log.visits:
        is_credible = 1 <= visit.ended_at - visit.started_at < LONGEST_VISIT_S["charger"]
        if is_credible and 0.1 <= visit.energy_kwh <= MOST_KWH:
            visits.append(visit)
        else:
            log.skipped["nothing to learn from"] += 1
    return replace(log, visits=tuple(visits))


def _named_banks(site: Site, points: Sequence[str]) -> Iterator[tuple[str, int]]:
    for given in points:
        point, _, bank = given.rpartition("=") if "=" in given else (given, "", "")
        if not bank and len(site.banks) == 1:
            bank = "0"
        if bank not in map(str, range(len(site.banks))):
            last = len(site.banks) - 1
            raise InputError(f"--point {quoted(given)}: write it as ID=BANK, from 0 to {last}")
        yield point.casefold(), int(bank)


def _hardware(bank: Bank) -> set[tuple[str, float | None]]:
    return {(product.name, product.power_kw) for product in bank.products}


def _listed_banks(site: Site, stations: Stations) -> Iterator[tuple[str, int]]:
    """The points of the listed site that this is, each in the bank with its plugs and power."""
    near = [each for each in stations.sites if 1000 * distance_km(each, site) <= SITE_SPAN_M]
    namesakes = [each for each in near if each.name.casefold() == site.name.casefold()]
    if not namesakes:
        raise InputError(f"--stations: no site named {quoted(site.name)} is here; use --point")
    listed = min(namesakes, key=lambda each: (each.access != site.access, distance_km(each, site)))
    for point, (index, bank) in stations.points.items():
        if stations.sites[index] is listed:
            alike = [
                (own != listed.banks[bank], at)
                for at, own in enumerate(site.banks)
                if _hardware(own) == _hardware(listed.banks[bank])
            ]
            if not alike:
                cause = "has the plugs and power of no bank in the config; use --point"
                raise InputError(f"--stations: point {quoted(point)} {cause}")
            yield point.casefold(), min(alike)[1]


def _site_visits(config: StationConfig, log: VisitLog, choice: Choice) -> Iterator[SiteVisit | str]:
    if config.site.kind != "charger":
        raise InputError("a log holds charges, and this site sells fuel")
    if choice.users:
        raise InputError("--user is for a vehicle; a station takes all visits to its points")
    # OCPI's banks come and go, so there the agent knows best.
    agent_chooses = config.inputs.ocpi is not None
    if agent_chooses and (choice.points or choice.stations):
        raise InputError("OCPI names this site's points, so leave out --point and --stations")
    if not (agent_chooses or choice.points or choice.stations):
        raise InputError("say which of the log's points are this site's, by --point or --stations")
    banks = (
        dict(_listed_banks(config.site, read_stations(choice.stations))) if choice.stations else {}
    )
    banks |= _named_banks(config.site, choice.points)
    for visit in log.visits:
        bank = banks.get(visit.point.casefold())
        if (bank is not None or agent_chooses) and len(visit.point) <= LONGEST_POINT:
            yield SiteVisit(visit.point, visit.started_at, visit.ended_at, visit.energy_kwh, bank)
        else:
            yield "not at this site"


def _made(car: Car, visit: LoggedVisit, site: Site, bank: Bank) -> VisitMade | str:
    product = next(filter(car.takes, bank.products), None)
    if product is None:
        return "no plug that fits this car"
    # A log has the meter's energy, and does not say whether the car had to wait.
    return VisitMade(
        kind="charger",
        latitude=site.latitude,
        longitude=site.longitude,
        arrived_at=visit.started_at,
        started_at=visit.started_at,
        ended_at=visit.ended_at,
        amount=visit.energy_kwh * CHARGING_EFFICIENCY,
        connector_kw=product.power_kw,
        inlet_kw=car.inlet_kw(product),
    )


def _user_of(visit: LoggedVisit) -> str:
    return (visit.user or "").casefold()


def _car_visits(car: Car, log: VisitLog, choice: Choice) -> Iterator[VisitMade | str]:
    if choice.points:
        raise InputError("--point is for a station; choose a car's rows by --user")
    if not choice.stations:
        raise InputError("a car needs --stations, to know where the log's points are")
    users = {user.casefold() for user in choice.users}
    if not users and len(named := set(map(_user_of, log.visits))) > 1:
        raise InputError(f"the log has {len(named):,} users; say which are this car's by --user")
    stations = read_stations(choice.stations)
    points = {point.casefold(): place for point, place in stations.points.items()}
    for visit in log.visits:
        if users and _user_of(visit) not in users:
            yield "another user's"
        elif (place := points.get(visit.point.casefold())) is None:
            yield "point not in --stations"
        else:
            site = stations.sites[place[0]]
            yield _made(car, visit, site, site.banks[place[1]])


def _hand_over(
    socket_file: Path, rows: Sequence[T | str], request: Callable[[tuple[T, ...]], control.Request]
) -> Counter[str]:
    """A row is a visit, or the reason why it is none of this agent's."""
    outcomes = Counter(row for row in rows if isinstance(row, str))
    visits = [row for row in rows if not isinstance(row, str)]
    with control.connect(socket_file) as ask:
        for part in chunks(visits, VISITS_PER_REQUEST):
            outcomes.update(ask(msgspec.json.encode(request(tuple(part)))))
    return outcomes


def import_log(
    config: StationConfig | VehicleConfig, log: VisitLog, choice: Choice
) -> ImportReport:
    if isinstance(config, StationConfig):
        source = secrets.token_hex(4)
        outcomes = _hand_over(
            config.socket_file,
            list(_site_visits(config, log, choice)),
            lambda part: ImportSiteVisits(source=source, visits=part),
        )
    else:
        made = list(_car_visits(config.car, log, choice))
        outcomes = _hand_over(config.socket_file, made, lambda part: ImportCarVisits(visits=part))
    kept = outcomes.pop("kept for learning", 0)
    taken = kept + outcomes.pop("history only", 0)
    return ImportReport(log.rows, taken, kept, dict((outcomes + log.skipped).most_common()))
