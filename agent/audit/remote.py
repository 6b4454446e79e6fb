"""Lets the operator lift a failed audit from afar, by a signed message."""

from collections.abc import Iterable

from agent.audit.verdicts import Verdicts
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.messages import AuditAnswer, AuditClear
from common.wire import Signed

KEPT_ANSWERS = 16


class RemoteClearing(Duty):
    def __init__(self, context: Context, verdicts: Verdicts) -> None:
        super().__init__(context)
        self._verdicts = verdicts
        # A command asks until it hears. It must not clear a failure that has come since.
        self._answers = context.state.table("audit_answers", AuditAnswer)

    def handlers(self) -> Handlers:
        return {AuditClear: self._on_clear}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(AuditClear, self.context.identity.id, "+")]

    def _on_clear(self, signed: Signed[AuditClear]) -> None:
        order = signed.message
        if order.to != self.context.identity.id:
            raise BadMessageError("unexpected", "it is for another device")
        if order.command not in self._answers:
            if (
                latched := self._verdicts.failure
            ) and signed.sent_at < latched.at <= self.context.now:
                raise BadMessageError("stale", "it was sent before the audit failed")
            failure = self._verdicts.clear("the operator")
            # Only the check's name: its figures come from private data.
            self._answers[order.command] = AuditAnswer(
                signed.sender, order.command, failure.check if failure else None
            )
            self._answers.keep_newest(KEPT_ANSWERS)
        self.context.send(self._answers[order.command])
