"""A station agent: turns the site's events into offers and receipts."""

from collections import Counter

import msgspec

from agent.audit.gate import Gate
from agent.audit.log import AuditLog
from agent.audit.remote import RemoteClearing
from agent.config import PrivacyDemands
from agent.inputs.events import (
    AskAuditLog,
    ClearAudit,
    ImportSiteVisits,
    Outcome,
    SiteVisit,
    VisitEnded,
    VisitStarted,
    is_future,
    is_too_old_to_learn,
    require_not_future,
)
from agent.light_client import LightClient
from agent.station.ended import Ended
from agent.station.history import Running, SiteHistory, labels_of
from agent.station.offers import Offers
from agent.station.plan import SitePlan
from agent.station.receipts import ReceiptDesk, StationVisit
from common.context import Context
from common.control import Status
from common.core import Core
from common.errors import InputError
from common.messages import Offer
from common.receipts import possible_identifiers
from common.site import Site

# The rest of an offer's size is left for its waits and scores.
MAX_SITE_BYTES = Offer.MAX_BYTES // 2

Command = VisitStarted | VisitEnded | ImportSiteVisits | ClearAudit | AskAuditLog


def _require_offerable(context: Context, site: Site) -> None:
    enrolled = context.federation.station.get(context.identity.id)
    if enrolled is not None and site.kind != enrolled.kind:
        raise InputError(f"{enrolled.id} is enrolled as {enrolled.kind}, not {site.kind}")
    if len(msgspec.msgpack.encode(site)) > MAX_SITE_BYTES:
        raise InputError(f"the site takes over {MAX_SITE_BYTES} bytes to describe")


class StationCore(Core):
    REQUESTS = Status | Command

    def __init__(self, context: Context, site: Site, demands: PrivacyDemands) -> None:
        self.ledger = LightClient(context)
        _require_offerable(context, site)
        self.gate = Gate(context, demands)
        self._history = SiteHistory(site, context.state)
        self._offers = Offers(context, self._history, self.ledger)
        self._desk = ReceiptDesk(context, self.gate, self.ledger)
        super().__init__(
            context,
            [self.ledger, self._offers, self._desk, RemoteClearing(context, self.gate.verdicts)],
        )

    @property
    def site(self) -> Site:
        return self._history.site

    @property
    def plan(self) -> SitePlan:
        return self._history.plan

    def replan(self, plan: SitePlan) -> None:
        """The next offer shows it. Raises InputError, having changed nothing, if none could."""
        if plan != (former := self.plan):
            _require_offerable(self.context, plan.site)
            self._history.replan(plan)
            self._offers.quotes.move_claims(former)

    def is_running(self, visit: str) -> bool:
        return self._history.is_running(visit)

    def _act(self, request: Command) -> object:
        match request:
            case VisitStarted():
                require_not_future(request.at, self.context.now)
                bank = self._history.start(request)
                if bank is not None:
                    self._offers.quotes.note_arrival(bank, request.at)
            case VisitEnded():
                require_not_future(request.at, self.context.now)
                if visit := self._history.end(request):
                    self._keep_for_receipts(visit, request)
            case ImportSiteVisits():
                for bank in {each.bank for each in request.visits if each.bank is not None}:
                    self._history.bank_of(bank)
                return Counter(self._import(each, request.source) for each in request.visits)
            case ClearAudit():
                self.gate.verdicts.clear("its owner")
            case AskAuditLog():
                return AuditLog(self.gate.verdicts.all(), self.gate.verdicts.failure)
        return None

    def _import(self, past: SiteVisit, source: str) -> Outcome:
        place = self.plan.point_names.get(past.point.lower()) if past.bank is None else past.bank
        if place is None:
            return "not at this site"
        if is_future(past.ended_at, self.context.now):
            return "in the future"
        # What a row says in any time zone, even one whose clocks change during the visit.
        odd_s = round(past.ended_at - past.started_at) % 3600
        name = f"{past.point[:64].lower()} {odd_s} {past.amount:g}"
        ended = Ended(past.started_at, past.ended_at, past.amount, name, source)
        visit = self._history.add_past(place, ended)
        if isinstance(visit, str):
            return visit
        schedule = self.context.federation.schedule
        is_too_old = is_too_old_to_learn(schedule, past.ended_at, self.context.now)
        if is_too_old or self._desk.has_posted(schedule.period(past.ended_at)):
            return "history only"
        self._keep_for_receipts(visit, VisitEnded(visit=name, at=past.ended_at, amount=past.amount))
        return "kept for learning"

    def _keep_for_receipts(self, visit: Running, ended: VisitEnded) -> None:
        federation = self.context.federation
        identifiers = possible_identifiers(self.context.identity.id, visit.started_at, ended.amount)
        row = federation.schema.row(self.site.kind, visit.values, labels_of(visit, ended))
        period = federation.schedule.period(ended.at)
        self._desk.add(StationVisit(period, frozenset(identifiers), tuple(row.tolist())))

    def status(self) -> dict[str, object]:
        banks, now = range(len(self.site.banks)), self.context.now
        shown = {"inputs": {}, **super().status()}
        return shown | {
            "zone": self.context.federation.zone_of.get(self.context.identity.id),
            "running_visits": sum(len(self._history.running_since(bank, now)) for bank in banks),
            "claims": len(self._offers.quotes.claims),
            "audit": self.gate.status(),
        }
