"""A station agent: turns the site's events into offers and receipts."""

import msgspec

from agent.audit.gate import Gate
from agent.audit.log import AuditLog
from agent.audit.remote import RemoteClearing
from agent.config import PrivacyDemands
from agent.inputs.events import (
    AskAuditLog,
    ClearAudit,
    VisitEnded,
    VisitStarted,
    require_not_future,
)
from agent.light_client import LightClient
from agent.station.history import SiteHistory, labels_of
from agent.station.offers import Offers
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


class StationCore(Core):
    REQUESTS = Status | VisitStarted | VisitEnded | ClearAudit | AskAuditLog

    def __init__(self, context: Context, site: Site, demands: PrivacyDemands) -> None:
        self.ledger = LightClient(context)
        enrolled = context.federation.station.get(context.identity.id)
        if enrolled is not None and site.kind != enrolled.kind:
            raise InputError(f"{enrolled.id} is enrolled as {enrolled.kind}, not {site.kind}")
        if len(msgspec.msgpack.encode(site)) > MAX_SITE_BYTES:
            raise InputError(f"the site takes over {MAX_SITE_BYTES} bytes to describe")
        self.site = site
        self.gate = Gate(context, demands)
        self._history = SiteHistory(site, context.state)
        self._offers = Offers(context, site, self._history, self.ledger)
        self._desk = ReceiptDesk(context, self.gate, self.ledger)
        super().__init__(
            context,
            [self.ledger, self._offers, self._desk, RemoteClearing(context, self.gate.verdicts)],
        )

    def _act(self, request: VisitStarted | VisitEnded | ClearAudit | AskAuditLog) -> object:
        match request:
            case VisitStarted():
                require_not_future(request.at, self.context.now)
                if self._history.start(request):
                    self._offers.note_arrival(request.bank, request.at)
            case VisitEnded():
                require_not_future(request.at, self.context.now)
                self._end_visit(request)
            case ClearAudit():
                self.gate.verdicts.clear("its owner")
            case AskAuditLog():
                return AuditLog(self.gate.verdicts.all(), self.gate.verdicts.failure)
        return None

    def _end_visit(self, ended: VisitEnded) -> None:
        visit, federation = self._history.end(ended), self.context.federation
        if visit is None:
            return
        identifiers = possible_identifiers(self.context.identity.id, visit.started_at, ended.amount)
        row = federation.schema.row(self.site.kind, visit.values, labels_of(visit, ended))
        period = federation.schedule.period(ended.at)
        self._desk.add(StationVisit(period, frozenset(identifiers), tuple(row.tolist())))

    def status(self) -> dict[str, object]:
        banks, now = range(len(self.site.banks)), self.context.now
        return super().status() | {
            "zone": self.context.federation.zone_of.get(self.context.identity.id),
            "running_visits": sum(len(self._history.running_since(bank, now)) for bank in banks),
            "claims": len(self._offers.claims),
            "audit": self.gate.status(),
        }
