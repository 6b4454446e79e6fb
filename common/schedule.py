"""When rounds happen. The ledger opens each one at the time worked out here.

Round r learns from the visits that ended in period r. It opens as that period ends, takes uploads
for `upload_window_s`, and expires if it is unfinished when the next one opens.
"""

import math
from typing import Annotated

from msgspec import Meta

from common.site import Record

DAY_S = 86_400.0
WEEK_S = 7 * DAY_S
# The time given to uploads in flight, and to slow clocks, before a cohort is committed.
SETTLE_TICKS = 6
# A relay waits this long for a zone's stations, and a car twice as long for its relay.
RELAY_PATIENCE_TICKS = 6
# A car waits this long for alignment as a whole, then uploads what it has.
ALIGNMENT_PATIENCE_TICKS = 60
MIN_WINDOW_TICKS = 80
# A period's receipts stay up for this many rounds, for visits that a cohort left out.
RECEIPT_ROUNDS = 2

Timestamp = Annotated[float, Meta(ge=0, le=1e11)]


def shelf_of(period: int) -> int:
    """Periods take turns on the same topics, which bounds what the broker retains."""
    return period % RECEIPT_ROUNDS


def oldest_period_in(round_number: int) -> int:
    """The earliest period whose receipts are up during this round."""
    return max(0, round_number + 1 - RECEIPT_ROUNDS)


class Schedule(Record, frozen=True):
    starts_at: Timestamp
    round_s: Annotated[float, Meta(gt=0, le=366 * DAY_S)]
    upload_window_s: Annotated[float, Meta(gt=0)]
    tick_s: Annotated[float, Meta(ge=0.05, le=30)]

    @classmethod
    def every(cls, round_s: float, *, starts_at: float, tick_s: float = 10.0) -> "Schedule":
        """Uploads get two days in seven: enough for a car that rests at the weekend."""
        return cls(starts_at, round_s, round_s * 2 / 7, tick_s)

    def __post_init__(self) -> None:
        if not MIN_WINDOW_TICKS * self.tick_s <= self.upload_window_s <= self.round_s / 2:
            raise ValueError(
                f"the upload window must last at least {MIN_WINDOW_TICKS} ticks, "
                "and no longer than half a round"
            )

    def period(self, at: float) -> int:
        return math.floor((at - self.starts_at) / self.round_s)

    def opens_at(self, round_number: int) -> float:
        return self.starts_at + (round_number + 1) * self.round_s

    def closes_at(self, round_number: int) -> float:
        return self.opens_at(round_number) + self.upload_window_s

    def settles_at(self, round_number: int) -> float:
        return self.closes_at(round_number) + SETTLE_TICKS * self.tick_s

    def open_round(self, at: float) -> int | None:
        """The round whose upload window this is, if any."""
        latest = self.period(at) - 1
        return latest if latest >= 0 and at < self.closes_at(latest) else None
