"""What a device says of its audits, and of the privacy that it has spent."""

from agent.audit.verdicts import Verdict
from common.site import Record


class PrivacySpent(Record, frozen=True):
    uploads: int
    visits_waiting: int
    visits_used: int
    epsilon_per_visit: float
    epsilon_all_visits: float
    delta: float


class Budget(Record, frozen=True):
    updates_sent: int
    has_update: bool
    windows: int
    # Those with budget left for another update, and how many more the newest could be in.
    windows_left: int
    updates_left: int
    # Of the window that has been used most.
    epsilon_spent: float
    epsilon_limit: float
    delta: float
    refusal: str | None


class AuditLog(Record, frozen=True):
    verdicts: list[Verdict]
    failure: Verdict | None
    # A station has neither: the cars add the noise.
    visits: PrivacySpent | None = None
    battery: Budget | None = None
