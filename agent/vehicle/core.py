"""A vehicle agent: answers the driver from lists ranked on board, and learns from its visits."""

from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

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
    Preferences,
    Reading,
    Recommend,
    VisitMade,
    is_future,
    is_too_old_to_learn,
    require_not_future,
)
from agent.light_client import LightClient
from agent.vehicle.adviser import Adviser
from agent.vehicle.alignment import CarVisit
from agent.vehicle.history import CarHistory, row_of
from agent.vehicle.learner import Learner
from agent.vehicle.lists import Lists
from common.context import Context
from common.control import Status
from common.core import Core, Wait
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
    | Preferences
    | ClaimStation
    | ClearAudit
    | AskAuditLog
    | AskSample
)


class _Prepared(Recommend, frozen=True, kw_only=True, tag="recommend"):
    """One whose reading has been taken. To take it again would put it in place of a newer."""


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
            # A car without it is spared the memory that ONNX takes.
            from agent.battery import monitor

            self.battery = monitor.Monitor(context, car, battery, self.gate, self.ledger)
        self._trainee = None if self.battery is None else self.battery.trainee
        self.learner = Learner(context, self.gate, self.ledger, self._trainee)
        self._history = CarHistory(car, context.federation.schema, context.state)
        self._lists = Lists(context, self.ledger)
        health = None if self.battery is None else self.battery.history.health_for_range
        self.adviser = Adviser(context, car, self._history, self.models, self._lists, health)
        watching = () if self.battery is None else self.battery.duties
        duties = [self.ledger, self._lists, self.adviser.claimer, *watching, *self.learner.duties]
        super().__init__(context, [*duties, RemoteClearing(context, self.gate.verdicts)])

    def prepare(self, request: Status | Command, now: float) -> Wait | None:
        if not isinstance(request, Recommend) or not request.wait_s:
            return None
        self.context.now = now
        self._read(request.reading)
        usable_s = request.wait_s if request.reading is None else request.reading.lifetime_s
        rest = _Prepared(**asdict(request))
        return Wait(min(request.wait_s, usable_s), self.adviser.readiness(request), rest)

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
                if not isinstance(request, _Prepared):
                    self._read(request.reading)
                return self.adviser.recommend(request)
            case Preferences():
                self.adviser.prefer(request)
            case ClaimStation():
                self.adviser.claim(request.station)
            case _:
                return self._audit(request)
        return None

    def _audit(self, request: ClearAudit | AskAuditLog | AskSample) -> object:
        verdicts = self.gate.verdicts
        if isinstance(request, AskSample):
            return self._monitor().sample()
        if isinstance(request, AskAuditLog):
            budget = None if self._trainee is None else self._trainee.budget()
            return AuditLog(verdicts.all(), verdicts.failure, self.learner.spent(), budget)
        verdicts.clear("its owner")
        return None

    def _monitor(self) -> "Monitor":
        if self.battery is None:
            raise InputError("this car's config has no [battery] section")
        return self.battery

    def _read(self, reading: Reading | None) -> None:
        if reading is None:
            return
        self.adviser.take(reading)
        if self.battery is not None and reading.battery_health is not None:
            self.battery.history.note_bms(reading.battery_health)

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
