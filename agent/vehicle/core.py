"""A vehicle agent: answers the driver from lists ranked on board, and learns from its visits."""

from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.audit.gate import Gate
from agent.audit.log import AuditLog
from agent.audit.remote import RemoteClearing
from agent.config import Battery, Car, PrivacyDemands
from agent.inputs.events import (
    AskAuditLog,
    AskHealth,
    AskSample,
    BatterySamples,
    ClaimStation,
    ClearAudit,
    ImportCarVisits,
    Outcome,
    Reading,
    Recommend,
    VisitMade,
    is_future,
    is_too_old_to_learn,
    require_not_future,
)
from agent.light_client import LightClient
from agent.vehicle.alignment import CarVisit
from agent.vehicle.claims import Claimer
from agent.vehicle.history import CarHistory, row_of
from agent.vehicle.learner import Learner
from agent.vehicle.lists import Lists
from agent.vehicle.ranking import Entry, RankedList, Ranker
from common.context import Context
from common.control import Status
from common.core import Core
from common.errors import InputError
from common.geo import distance_km
from common.receipts import visit_identifier

if TYPE_CHECKING:
    from agent.battery.monitor import Monitor

# A visit further than this from every station was at home, or outside the federation.
SITE_RADIUS_KM = 0.3

Command = (
    Reading
    | VisitMade
    | ImportCarVisits
    | BatterySamples
    | AskHealth
    | Recommend
    | ClaimStation
    | ClearAudit
    | AskAuditLog
    | AskSample
)


class VehicleCore(Core):
    REQUESTS = Status | Command
    USES_EVERY_BROKER = False

    def __init__(
        self, context: Context, car: Car, demands: PrivacyDemands, battery: Battery | None = None
    ) -> None:
        self.car = car
        self.ledger = LightClient(context)
        self.models = self.ledger.models
        self.gate = Gate(context, demands)
        self.battery: Monitor | None = None
        if battery is not None:
            # ONNX takes some 30 MB, which a car without it is spared.
            from agent.battery import monitor

            self.battery = monitor.Monitor(context, car, battery, self.gate, self.ledger)
        self._trainee = None if self.battery is None else self.battery.trainee
        self.learner = Learner(context, self.gate, self.ledger, self._trainee)
        self._history = CarHistory(car, context.federation.schema, context.state)
        self._lists = Lists(context, self.ledger)
        self._claimer = Claimer(context, self._lists)
        # With its time. Never stored, so the state file holds no route.
        self._reading: tuple[Reading, float] | None = None
        watching = () if self.battery is None else self.battery.duties
        duties = [self.ledger, self._lists, self._claimer, *watching, *self.learner.duties]
        super().__init__(context, [*duties, RemoteClearing(context, self.gate.verdicts)])

    def _act(self, request: Command) -> object:
        match request:
            case Reading():
                self._read(request)
            case VisitMade() | ImportCarVisits():
                return self._take_visits(request)
            case BatterySamples():
                return {"taken": self._monitor().add(request)}
            case AskHealth():
                return self._monitor().report()
            case Recommend():
                return self._recommend(request.reading)
            case ClaimStation():
                self._claimer.claim(self._entry_for(request.station) if request.station else None)
            case ClearAudit():
                self.gate.verdicts.clear("its owner")
            case AskAuditLog():
                budget = None if self._trainee is None else self._trainee.budget()
                verdicts = self.gate.verdicts
                return AuditLog(verdicts.all(), verdicts.failure, self.learner.spent(), budget)
            case AskSample():
                return self._monitor().sample()
        return None

    def _monitor(self) -> "Monitor":
        if self.battery is None:
            raise InputError("this car's config has no [battery] section")
        return self.battery

    def _zones_around(self, reading: Reading) -> tuple[str, ...]:
        federation = self.context.federation
        if not federation.station:
            return ()
        nearest = min(
            federation.station.values(), key=lambda station: distance_km(reading, station)
        )
        home = federation.zone[federation.zone_of[nearest.id]]
        return tuple(sorted((home.id, *home.neighbours)))

    def _read(self, reading: Reading) -> None:
        if self.car.tank is not None and reading.fuel_level is None:
            raise InputError("this car has a tank, so a reading needs its `fuel_level`")
        self._reading = (reading, self.context.now)
        if self.battery is not None and reading.battery_health is not None:
            self.battery.history.note_bms(reading.battery_health)
        if self._lists.feeds:
            self._lists.follow(self._zones_around(reading))

    def _recommend(self, given: Reading | None = None) -> RankedList:
        if given is not None:
            self._read(given)
        now = self.context.now
        if self._reading is None or abs(now - self._reading[1]) > self._reading[0].lifetime_s:
            raise InputError(
                "no recent position and charge level: send a reading first, "
                "or see `agent status` for the age of each input"
            )
        reading, _ = self._reading
        if self.battery is not None:
            reading = replace(reading, battery_health=self.battery.history.health_for_range())
        self._lists.want(self._lists.feeds or self._zones_around(reading))
        ranker = Ranker(
            car=self.car,
            reading=reading,
            history=self._history,
            schema=self.context.federation.schema,
            theta=self.models.theta,
            model_round=self.models.round,
            now=now,
            signed_offers=list(self._lists.offers()),
            claimed=self._claimer.announced,
        )
        return ranker.rank(live=self._lists.is_live)

    def _entry_for(self, station: str) -> Entry:
        if self.context.online_since is None:
            raise InputError("the agent has no network, so it cannot send a claim")
        entry = next((e for e in self._recommend().ranked if e.station_id == station), None)
        if entry is None:
            raise InputError(f"{station} is not in this car's ranked list")
        return entry

    def _station_at(self, visit: VisitMade) -> str | None:
        stations = self.context.federation.station.values()
        of_its_kind = (each for each in stations if each.kind == visit.kind)
        nearest = min(of_its_kind, key=lambda each: distance_km(visit, each), default=None)
        return nearest.id if nearest and distance_km(visit, nearest) <= SITE_RADIUS_KM else None

    def _with_connector(self, visit: VisitMade, station: str | None) -> VisitMade:
        offer = self._lists.cached(station) if station else None
        if offer is None or visit.peak_kw is None or visit.connector_kw is not None:
            return visit
        used = self.car.connector_for(offer.message.site, visit.peak_kw)
        return visit if used is None else replace(visit, connector_kw=used[0], inlet_kw=used[1])

    def _record(self, visit: VisitMade) -> bool:
        federation, station = self.context.federation, self._station_at(visit)
        require_not_future(visit.ended_at, self.context.now)
        visit = self._with_connector(visit, station)
        if not self._history.add(visit, station) or station is None:
            return False
        row = row_of(federation.schema, self.car, visit)
        identifier = visit_identifier(station, visit.started_at, visit.amount)
        period = federation.schedule.period(visit.ended_at)
        self.learner.add(CarVisit(period, identifier, (station,), tuple(row.tolist())))
        return True

    def _take_visits(self, request: VisitMade | ImportCarVisits) -> object:
        if isinstance(request, VisitMade):
            return {"kept_for_learning": self._record(request)}
        return Counter(map(self._import, request.visits))

    def _import(self, visit: VisitMade) -> Outcome:
        if is_future(visit.ended_at, self.context.now):
            return "in the future"
        if refusal := self._history.refusal_of_logged(visit):
            return refusal
        if is_too_old_to_learn(self.context.federation.schedule, visit.ended_at, self.context.now):
            self._history.add(visit, self._station_at(visit))
            return "history only"
        return "kept for learning" if self._record(visit) else "history only"

    def status(self) -> dict[str, object]:
        return super().status() | {
            "privacy": self.learner.spent(),
            "audit": self.gate.status(),
        }
