"""Holds what was acknowledged against what is stored, and keeps every violation and figure."""

from collections import Counter, defaultdict
from statistics import median

from agent.inputs.events import VisitEnded
from agent.station.ended import REMEMBERED_VISITS as REMEMBERED_BY_STATION
from agent.station.ended import Ended
from agent.vehicle.delivery import Participation
from agent.vehicle.history import REMEMBERED_VISITS, PastVisit
from common.digests import DIGEST_BYTES
from common.ledger.transactions import CommitCohort, PublishModel
from common.sequences import chunks
from tests.soak.memory import by_quarter
from tests.soak.plan import CARS, STORM

# From the second quarter to the last. The first is left for caches to fill.
MOST_GROWTH_MB = 4.0
MOST_MORE_FILES = 8
# In a round with no kill or partition, flooded or not.
LONGEST_LIST_GAP_S = 5.0
LONGEST_ORDER_S = 10.0


class Referee:
    def __init__(self, weathers):
        """`weathers` has each round's."""
        self.counts = Counter()
        self._weathers = weathers
        self._violations = {}
        self._events = {}
        # The digests that a quorum has acknowledged, by round and car.
        self._uploads = defaultdict(dict)
        self._matched = {}
        self._list_gaps_s = defaultdict(float)
        self._orders_s = defaultdict(list)
        self._memory = {}

    @property
    def violations(self):
        return list(self._violations)

    def require(self, holds, violation):
        if not holds:
            self._violations[violation] = None

    def check_car(self, car, records, answered):
        """The records must be no older than the answers."""
        stored = {each.started_at for each in records.of("past", PastVisit)}
        # Less one, for a visit that it may have stored and not yet answered.
        due = {each.started_at for each in answered[-(REMEMBERED_VISITS - 1) :]}
        self.require(due <= stored, f"{car} has lost an event")
        self._events[car] = len(answered)
        rounds = {each.round: each for each in records.of("rounds", Participation)}
        for number, ours in rounds.items():
            if ours.is_acknowledged:
                self._uploads[number].setdefault(car, ours.digest)
                self._matched[number, car] = ours.visits
        for number, digest in ((n, of[car]) for n, of in self._uploads.items() if car in of):
            is_kept = number in rounds and rounds[number].digest == digest
            self.require(is_kept, f"{car} has forgotten its upload of round {number}")

    def check_station(self, station, records, answered):
        stored = Counter(each.name for each in records.of("ended", Ended))
        ended = [each.visit for each in answered if isinstance(each, VisitEnded)]
        due = ended[-REMEMBERED_BY_STATION // 2 :]
        self.require(all(stored[each] for each in due), f"{station} has lost an event")
        self.require(all(stored[each] <= 1 for each in due), f"{station} holds a visit twice")
        self._events[station] = len(answered)

    def note_list_gap(self, number, gap_s):
        weather = self._weathers[number]
        self._list_gaps_s[weather] = max(self._list_gaps_s[weather], gap_s)
        is_served = weather == STORM or gap_s <= LONGEST_LIST_GAP_S
        self.require(is_served, f"a car was starved of its list in round {number} ({weather})")

    def note_order(self, number, order):
        weather = self._weathers[number]
        self._orders_s[weather].append(order.took_s)
        self.counts["orders that timed out" if order.id is None else "orders acknowledged"] += 1
        is_served = weather == STORM or order.took_s <= LONGEST_ORDER_S
        self.require(is_served, f"the operator was starved in round {number} ({weather})")

    def check_ledger(self, cloudlet, transactions, orders):
        """`transactions` are those of all its blocks but the first."""
        due = {order.id for order in orders if order.id is not None}
        self.require(due, "no order was ever acknowledged")
        self.require(due <= {t.id for t in transactions}, f"{cloudlet} has lost a transaction")
        rolls, learned = {}, set()
        for transaction in transactions:
            match transaction.action():
                case CommitCohort(round=number):
                    rolls[number] = set(chunks(transaction.annex, DIGEST_BYTES))
                case PublishModel(round=number, digest=bytes()):
                    learned.add(number)
        self.counts["models"] = len(learned)
        for number, weather in enumerate(self._weathers):
            uploads = self._uploads[number]
            is_kept = set(uploads.values()) <= rolls.get(number, set())
            self.require(is_kept, f"round {number}'s cohort lacks an acknowledged upload")
            is_whole = weather == STORM or (len(uploads) == len(CARS) and number in learned)
            self.require(is_whole, f"round {number} ({weather}) lacks a car's upload, or a model")

    def check_memory(self, readings):
        for name, uses in readings.items():
            quarters = self._memory[name] = by_quarter(uses)
            _, early, _, late = quarters
            grown_mb, opened = (
                late.resident_mb - early.resident_mb,
                late.open_files - early.open_files,
            )
            self.require(grown_mb <= MOST_GROWTH_MB, f"{name} has grown by {grown_mb:.1f} MB")
            self.require(opened <= MOST_MORE_FILES, f"{name} has {opened:.0f} more files open")

    def lines(self):
        counts = self.counts | Counter(
            {
                "events acknowledged": sum(self._events.values()),
                "uploads acknowledged": sum(map(len, self._uploads.values())),
                "visits in them": sum(self._matched.values()),
            }
        )
        yield from (f"{name}: {count:,}" for name, count in counts.items())
        for weather, rounds in Counter(self._weathers).items():
            took_s = self._orders_s[weather] or [float("nan")]
            yield (
                f"{weather}, {rounds} round(s): longest without a live list "
                f"{self._list_gaps_s[weather]:.1f} s; an order took {median(took_s):.2f} s "
                f"in the median, and {max(took_s):.2f} s at most"
            )
        for name, quarters in self._memory.items():
            megabytes = " ".join(f"{each.resident_mb:.1f}" for each in quarters)
            files = " ".join(f"{each.open_files:.0f}" for each in quarters)
            yield f"{name}, by quarter: {megabytes} MB; {files} open files"
