"""The gate's stored verdicts, and its latch."""

from typing import Literal

from agent.audit.checks import Check, Fault
from common.context import Context
from common.site import Record

KEPT_VERDICTS = 1000

Subject = Literal["upload", "receipts", "battery update", "gate"]
Outcome = Literal["passed", "failed", "refused", "cleared"]


class Verdict(Record, frozen=True):
    at: float
    subject: Subject
    outcome: Outcome
    check: Check | None
    detail: str


class Verdicts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._log = context.state.table("audit_log", Verdict)
        self._latch = context.state.table("audit", Verdict)
        self._totals = context.state.table("audit_totals", int)
        self._refusals = context.state.table("audit_refusals", str)

    @property
    def failure(self) -> Verdict | None:
        return self._latch.get("failure")

    def totals(self) -> dict[str, int]:
        return dict(self._totals)

    def all(self) -> list[Verdict]:
        return list(self._log.values())

    def _add(self, subject: Subject, outcome: Outcome, check: Check | None, detail: str) -> Verdict:
        self._totals[outcome] = self._totals.get(outcome, 0) + 1
        verdict = Verdict(self._context.now, subject, outcome, check, detail)
        self._log[str(sum(self._totals.values()))] = verdict
        self._log.keep_newest(KEPT_VERDICTS)
        return verdict

    def passed(self, subject: Subject, detail: str) -> None:
        self._refusals.pop(subject, None)
        self._add(subject, "passed", None, detail)

    def failed(self, subject: Subject, fault: Fault) -> None:
        if self.failure is None:
            self._latch["failure"] = self._add(subject, "failed", *fault)
            self._context.log.error(
                "audit failed, uploads stop until `audit clear`: %s", fault.detail
            )

    def refused(self, subject: Subject, fault: Fault) -> None:
        """Once for as long as the cause lasts."""
        if self._refusals.get(subject) != fault.detail:
            self._refusals[subject] = fault.detail
            self._add(subject, "refused", *fault)
            self._context.log.warning("sending no %s: %s", subject, fault.detail)

    def clear(self, by: str) -> Verdict | None:
        """Returns the failure that it has lifted."""
        if (failure := self._latch.pop("failure", None)) is not None:
            self._add("gate", "cleared", failure.check, f"by {by}")
        return failure
