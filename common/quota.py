"""Caps on what one member may ask of another."""

from collections import Counter

from common.context import Context
from common.errors import BadMessageError
from common.site import Record
from common.wire import CLOCK_SKEW_S

# Per car, zone and cloudlet. The second is for a reply that was lost.
QUERIES_PER_ROUND = 2


class Spent(Record, frozen=True):
    round: int
    queries: int


class RoundQuota:
    """Limits how many visits anyone can probe for. Stored, so that a restart does not refill it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spent = context.state.table("queries", Spent)
        self._round = -1

    def spend(self, asker: str, round_number: int, queries: int, *, limit: int) -> None:
        schedule, now = self._context.federation.schedule, self._context.now
        opens_at = schedule.opens_at(round_number) - CLOCK_SKEW_S
        known = self._spent.get(asker, Spent(round_number, 0))
        if round_number < known.round or not opens_at <= now < schedule.closes_at(round_number):
            raise BadMessageError("stale", f"round {round_number} is not open")
        total = queries + (known.queries if known.round == round_number else 0)
        if total > limit:
            raise BadMessageError("over_quota", f"{asker} has used up this round's queries")
        self._spent[asker] = Spent(round_number, total)
        if self._round != round_number:
            self._round = round_number
            # The last round's stay, so that a clock that is set back refills nothing.
            self._spent.discard_where(lambda spent: spent.round < round_number - 1)


class RateLimit:
    def __init__(self, context: Context, per_second: int) -> None:
        self._context = context
        self._per_second = per_second
        self._second = 0
        self._asked: Counter[str] = Counter()

    def spend(self, asker: str, cost: int = 1) -> None:
        """The last request of a second may overspend, so that none is ever too dear."""
        if self._second != int(self._context.now):
            self._second, self._asked = int(self._context.now), Counter()
        if self._asked[asker] >= self._per_second:
            raise BadMessageError("over_quota", f"{asker} asks too often")
        self._asked[asker] += cost
