"""Tells the cloudlets this device's version, and whether a failed audit blocks its uploads."""

import secrets

from agent.audit.checks import Check
from agent.audit.verdicts import Verdicts
from common.context import Context
from common.core import Duty
from common.reports import REPORT_EVERY_S, DeviceReport
from common.version import VERSION

# The first is said again after this long, as a cloudlet may have reached the broker just after us.
# A connection that keeps breaking costs no more than one report in this time.
REPEAT_AFTER_S = 60.0
# A car trains while it charges, so a failure there is told at a random time, hours later.
HELD_BACK_S = (3600.0, 6 * 3600.0)


class Reporting(Duty):
    """It sends only on connecting and on ticks, never in the step that took an event."""

    def __init__(self, context: Context, verdicts: Verdicts) -> None:
        super().__init__(context)
        self._verdicts = verdicts
        self._sent: DeviceReport | None = None
        self._sent_at = 0.0
        self._sent_since_connecting = 0
        # When the failure was, and how long it is held back. Stored, as a car restarts every trip.
        self._holds = context.state.table("report_hold", tuple[float, float])

    def _failed_check(self) -> Check | None:
        if (failure := self._verdicts.failure) is None:
            return None
        if failure.subject == "battery update":
            if (hold := self._holds.get("failure")) is None or hold[0] != failure.at:
                hold = (failure.at, secrets.SystemRandom().uniform(*HELD_BACK_S))
                self._holds["failure"] = hold
            if abs(self.context.now - failure.at) < hold[1]:
                return None
        return failure.check

    def on_connection(self) -> None:
        self._sent_since_connecting = 0
        self.tick()

    def tick(self) -> None:
        if self.context.online_since is None:
            return
        report, now = DeviceReport(VERSION, self._failed_check()), self.context.now
        pause_s = REPEAT_AFTER_S if self._sent_since_connecting < 2 else REPORT_EVERY_S
        if report != self._sent or abs(now - self._sent_at) >= pause_s:
            self.context.send(report)
            self._sent, self._sent_at = report, now
            self._sent_since_connecting += 1
