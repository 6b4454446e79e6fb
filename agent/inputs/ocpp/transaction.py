"""What is known of one open transaction."""

from msgspec.structs import replace

from agent.inputs.ocpp.delivery import Delivery
from agent.inputs.ocpp.reports import NO_NUMBER, Report
from common.site import Record


class Transaction(Record, frozen=True, omit_defaults=True):
    charger: str
    evse: int | None
    connector: int | None
    # A 1.6 start that is repeated may be given another each time.
    ids: tuple[str, ...]
    opened_at: float
    delivery: Delivery
    sequence: int | None = None
    stamp: float | None = None
    is_rejected: bool = False
    is_unplugged: bool = False
    # Why it can make no visit.
    doubt: str | None = None
    # The start that the core has been given.
    announced_at: float | None = None
    # The core takes no start under a name that has ended, so each withdrawal changes the name.
    withdrawals: int = 0
    # Whether the charger may not have heard the number that the back office gave it.
    may_lack_number: bool = False

    @property
    def port(self) -> int | None:
        return self.connector if self.evse is None else self.evse

    @property
    def port_name(self) -> str:
        return f"{self.charger}/{self.port}"

    def is_repeated_by(self, report: Report) -> bool:
        """By both number and time, as some chargers count afresh after a boot."""
        if self.sequence is None or report.sequence is None:
            return False
        return report.sequence <= self.sequence and (report.stamp or 0) <= (self.stamp or 0)

    def after(self, report: Report, at: float | None) -> "Transaction":
        doubt, delivery = self.doubt, self.delivery
        if delivery.is_waiting and (report.sequence or 0) > (self.sequence or 0) + 1:
            # One of them may have been the start of the flow.
            doubt = doubt or "missed_events"
        if at is not None:
            delivery = delivery.after(report, at)
        elif report.kind == "stop" or (delivery.is_waiting and report.flow == "charging"):
            doubt = doubt or "unknown_time"
        # A card that is shown later, to stop the charge, has no bearing on its start.
        has_verdict = report.is_accepted is not None and self.announced_at is None
        is_unplugged = report.flow == "unplugged" and (at or 0.0) > self.opened_at
        is_numbered = report.sequence is not None
        return replace(
            self,
            evse=self.evse or (report.evse if is_numbered else None),
            connector=self.connector or (report.connector if is_numbered else None),
            delivery=delivery,
            sequence=report.sequence if is_numbered else self.sequence,
            stamp=report.stamp if is_numbered else self.stamp,
            is_rejected=not report.is_accepted if has_verdict else self.is_rejected,
            is_unplugged=self.is_unplugged or is_unplugged,
            doubt=doubt,
            may_lack_number=self.may_lack_number or report.transaction in NO_NUMBER,
        )
