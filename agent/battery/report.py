"""What a car says of its battery."""

from typing import Literal

from agent.audit.log import Budget
from common.battery.life import Life
from common.site import Record


class HealthReport(Record, frozen=True, kw_only=True):
    state: Literal["estimated", "too few charges", "out of range"]
    soh: float | None
    # The error to expect of that.
    spread: float | None
    # From deep charges, or from the BMS.
    measured_soh: float | None
    cycles: float
    end_of_life: float
    rul_cycles: Life | None
    rul_km: Life | None
    rul_months: Life | None
    # Time, full cycles and health.
    history: list[tuple[float, float, float]]
    model: str
    training: Budget | None
