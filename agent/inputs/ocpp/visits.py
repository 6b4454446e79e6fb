"""Follows each transaction from its reports, and makes at most one visit of it.

Where there is doubt there is no visit: a wrong one would teach the model, and a missing one costs
little. A visit that has been announced is then withdrawn, by ending it with no energy.
"""

import hashlib
from collections.abc import Generator, Iterator

import msgspec
from msgspec.structs import replace

from agent.inputs.events import VisitEnded, VisitStarted
from agent.inputs.ocpp.config import Connector, OcppInput
from agent.inputs.ocpp.dating import TOLERANCE_S, Dated
from agent.inputs.ocpp.delivery import FLOWING_W, Delivery
from agent.inputs.ocpp.reports import NO_NUMBER, Report
from agent.inputs.ocpp.transaction import Transaction
from agent.station.history import LONGEST_VISIT_S
from common.site import Site
from common.state import State

MAX_OPEN = 2000
REMEMBERED_REPORTS = 4000
MAX_IDS = 8
# A start that moves by less is left as it was announced.
SAME_START_S = 10.0
SMALLEST_KWH = 0.01
LARGEST_KWH = 10_000.0
# More than this many times a bank's nameplate power is a fault of the meter or the clock.
POWER_MARGIN = 2.0
# A backlog can come long after the longest visit would have ended.
FORGOTTEN_AFTER_S = 7 * 86_400.0

Event = VisitStarted | VisitEnded
Events = Iterator[Event]
# Gives the transaction as it is after the events.
Change = Generator[Event, None, Transaction]


def _fingerprint(charger: str, report: Report) -> str:
    """The same for every copy of a start or a stop, and the name of a start's visit."""
    # A 1.6 start has no id of its own.
    own_id = None if report.kind == "start" and report.sequence is None else report.transaction
    meter_wh = report.begin_wh if report.kind == "start" else report.end_wh
    told = (charger, report.kind, report.port, own_id, report.stamp, meter_wh)
    return f"ocpp-{hashlib.sha256(msgspec.msgpack.encode(told)).hexdigest()[:24]}"


class Visits:
    def __init__(self, state: State, config: OcppInput, site: Site) -> None:
        self._config, self._site = config, site
        self._open = state.table("ocpp_open", Transaction)
        self._seen = state.table("ocpp_seen", bool)
        # By charger and port. It guards against a replay that is too old to be remembered.
        self._used_until = state.table("ocpp_used_until", float)
        self.outcomes = state.table("ocpp_outcomes", int)

    @property
    def open(self) -> int:
        return len(self._open)

    def count(self, outcome: str) -> None:
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def take(self, dated: Dated, now: float) -> Events:
        charger, report, at = dated
        if report.kind in ("start", "stop"):
            name = _fingerprint(charger, report)
            if name in self._seen or name in self._open:
                yield from self._repeat(name, report)
                return
            self._seen[name] = True
            self._seen.keep_newest(REMEMBERED_REPORTS)
            if report.kind == "start":
                yield from self._start(name, dated, now)
                return
        if (found := self._find(charger, report)) is None:
            if report.kind == "stop":
                self.count("unknown_transaction")
        elif self._open[found].is_repeated_by(report):
            self.count("repeated")
        elif report.kind == "stop":
            yield from self._stop(found, self._open[found].after(report, at), at, now)
        else:
            yield from self._keep(found, self._open[found].after(report, at))

    def doubt_all(self, reason: str) -> Events:
        for name, transaction in list(self._open.items()):
            yield from self._keep(name, replace(transaction, doubt=transaction.doubt or reason))

    def expire(self, now: float) -> Events:
        for name, transaction in list(self._open.items()):
            if now - transaction.opened_at > FORGOTTEN_AFTER_S:
                yield from self._drop(name, "never_stopped")

    def _repeat(self, name: str, report: Report) -> Events:
        self.count("repeated")
        known = self._open.get(name)
        if known is not None and report.transaction is not None:
            ids = tuple(dict.fromkeys((*known.ids, report.transaction)))[-MAX_IDS:]
            # A repeat is often turned down for being one, while the charge goes on.
            is_rejected = known.is_rejected and not report.is_accepted
            yield from self._keep(name, replace(known, ids=ids, is_rejected=is_rejected))

    def _start(self, name: str, dated: Dated, now: float) -> Events:
        charger, report, at = dated
        opened_at = now if at is None else at
        transaction = Transaction(
            charger,
            report.evse,
            report.connector,
            ids=() if report.transaction is None else (report.transaction,),
            opened_at=opened_at,
            delivery=Delivery.opened_by(report, opened_at),
            sequence=report.sequence,
            stamp=report.stamp,
            is_rejected=report.is_accepted is False,
            doubt="unknown_time" if at is None else None,
            may_lack_number=at is None or now - at > TOLERANCE_S,
        )
        if self._is_used(transaction, now):
            self.count("repeated")
            return
        if len(self._open) >= MAX_OPEN:
            yield from self._drop(next(iter(self._open)), "never_stopped")
        yield from self._keep(name, transaction)

    def _is_used(self, transaction: Transaction, now: float) -> bool:
        """A mark in the future is from a clock that has since been set back."""
        used_until = self._used_until.get(transaction.port_name, 0.0)
        return transaction.delivery.began_at + TOLERANCE_S < used_until <= now

    def _find(self, charger: str, report: Report) -> str | None:
        own = {
            name: each
            for name, each in self._open.items()
            if each.charger == charger
            and (None in (report.port, each.port) or report.port == each.port)
        }
        found = [name for name, each in own.items() if report.transaction in each.ids]
        if not found and report.kind == "status":
            # An EVSE's other connectors have statuses of their own.
            connectors = (None, report.connector)
            found = [n for n, each in own.items() if each.port and each.connector in connectors]
        elif not found and report.transaction in (None, *NO_NUMBER):
            found = [name for name, each in own.items() if each.port]
        if len(found) != 1:
            return None
        # A 1.6 stop names no connector, so it may be that of a start that the back office lost.
        is_stray = report.kind == "stop" and report.transaction in NO_NUMBER
        known = own[found[0]]
        is_own = not is_stray or known.may_lack_number or report.transaction in known.ids
        return found[0] if is_own else None

    def _place(self, transaction: Transaction) -> Connector | None:
        where = (transaction.charger, transaction.evse, transaction.connector)
        return self._config.place(self._site, *where)

    def _keep(self, name: str, transaction: Transaction) -> Events:
        known = self._open.get(name)
        if transaction.port is not None and (known is None or known.port is None):
            for other_name, other in list(self._open.items()):
                if (other.charger, other.port) == (transaction.charger, transaction.port):
                    yield from self._drop(other_name, "never_stopped")
        place, delivery = self._place(transaction), transaction.delivery
        # An unplugged one is kept, as its stop may be in a backlog that is yet to come.
        if place is None or transaction.doubt or transaction.is_unplugged:
            transaction = yield from self._withdraw(name, transaction)
        elif not (delivery.is_waiting or transaction.is_rejected or transaction.port is None):
            transaction = yield from self._announce(name, transaction, place)
        if transaction != known:
            self._open[name] = transaction

    def _announce(self, name: str, transaction: Transaction, place: Connector) -> Change:
        at, announced_at = transaction.delivery.began_at, transaction.announced_at
        if announced_at is not None and abs(at - announced_at) <= SAME_START_S:
            return transaction
        transaction = yield from self._withdraw(name, transaction)
        visit = f"{name}-{transaction.withdrawals}"
        yield VisitStarted(visit=visit, at=at, bank=place.bank, product=place.product)
        return replace(transaction, announced_at=at)

    def _withdraw(self, name: str, transaction: Transaction) -> Change:
        if transaction.announced_at is None:
            return transaction
        visit = f"{name}-{transaction.withdrawals}"
        yield VisitEnded(visit=visit, at=transaction.announced_at, amount=0.0)
        return replace(transaction, announced_at=None, withdrawals=transaction.withdrawals + 1)

    def _drop(self, name: str, reason: str) -> Events:
        transaction = self._open.pop(name)
        self.count("rejected" if transaction.is_rejected else reason)
        yield from self._withdraw(name, transaction)

    def _stop(self, name: str, transaction: Transaction, at: float | None, now: float) -> Events:
        delivery, place = transaction.delivery, self._place(transaction)
        if place is None or transaction.is_rejected:
            yield from self._drop(name, "unmapped")
            return
        if at is None or transaction.doubt:
            yield from self._drop(name, transaction.doubt or "unknown_time")
            return
        ended_at, energy_kwh = delivery.ended_at(at), delivery.energy_kwh(at)
        flaw = self._flaw(place, ended_at - delivery.began_at, energy_kwh)
        if self._is_used(transaction, now):
            flaw = "repeated"
        if flaw or energy_kwh is None:
            yield from self._drop(name, flaw or "no_meter")
            return
        del self._open[name]
        self._used_until[transaction.port_name] = ended_at
        self._used_until.keep_newest(MAX_OPEN)
        self.count("visit")
        transaction = yield from self._announce(name, transaction, place)
        yield VisitEnded(visit=f"{name}-{transaction.withdrawals}", at=ended_at, amount=energy_kwh)

    def _flaw(self, place: Connector, duration_s: float, energy_kwh: float | None) -> str | None:
        if energy_kwh is None:
            return "no_meter"
        if abs(energy_kwh) < max(SMALLEST_KWH, FLOWING_W / 1000 * duration_s / 3600):
            return "no_energy"
        power_kw = max(each.power_kw or 0.0 for each in self._site.banks[place.bank].products)
        most_kwh = min(POWER_MARGIN * power_kw * duration_s / 3600, LARGEST_KWH)
        is_plausible = 1 <= duration_s < LONGEST_VISIT_S["charger"] and 0 < energy_kwh <= most_kwh
        return None if is_plausible else "implausible"
