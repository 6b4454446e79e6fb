"""Ranks each zone's offers and pushes them: the whole list retained, and then only changes."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import exp

from common import offers, packed_offers
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.messages import OFFER_LIFETIME_S, ListReply, ListRequest, Offer, ZoneChanges, ZoneList
from common.wire import Signed

# A cloudlet knows nothing of the car, so it ranks for a stop of this size, in kWh or litres.
TYPICAL_AMOUNT = {"charger": 20.0, "fuel": 30.0}
REQUESTS_PER_TICK = 10
# A broker does nothing else while it hands a push to each car. So zones take turns, this many at
# a time, over the first half of a tick.
ZONES_AT_ONCE = 4


def typical_cost(offer: Offer, now: float) -> float:
    site, amount = offer.site, TYPICAL_AMOUNT[offer.site.kind]
    return min(
        offers.stop_costs(
            site,
            product,
            amount=amount,
            drive_min=0.0,
            wait_min=max(offers.queue_wait_min(offer, index, now), score.wait_min),
            service_min=amount * exp(score.log_pace),
            value_of_time_per_hour=offers.DEFAULT_VALUE_OF_TIME_PER_HOUR,
        ).total
        for index, bank in enumerate(site.banks)
        for product, score in zip(bank.products, offer.banks[index].scores, strict=True)
    )


@dataclass
class Board:
    """One zone's offers: the latest from each station, and those that cars have been sent."""

    sequence: int
    latest: dict[str, Signed[Offer]] = field(default_factory=dict)
    pushed: dict[str, Signed[Offer]] = field(default_factory=dict)
    # Packed, cheapest first.
    ranked: bytes = packed_offers.pack(())
    listed_at: float = 0.0

    def is_news(self, signed: Signed[Offer]) -> bool:
        """An unchanged offer is pushed again only in time to replace one that would expire."""
        known = self.pushed.get(signed.sender)
        if known is None or known.message != signed.message:
            return True
        return signed.sent_at - known.sent_at >= OFFER_LIFETIME_S / 2

    def rank(self, now: float) -> None:
        def place(signed: Signed[Offer]) -> tuple[str, bool, float]:
            site = signed.message.site
            return site.kind, not site.is_open(now), typical_cost(signed.message, now)

        self.ranked = packed_offers.pack(
            [s.payload for s in sorted(self.pushed.values(), key=place)]
        )


class Ranking(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._boards: dict[str, Board] = {}
        self._requests: Counter[str] = Counter()
        # The zones that are yet to be pushed in this tick, and when.
        self._turns: deque[tuple[float, str]] = deque()

    def on_ledger(self) -> None:
        # Starting from the clock keeps a restart from repeating a sequence number.
        self._boards = {
            zone: self._boards.get(zone) or Board(int(self.context.now * 1000))
            for zone in self.federation.zones_served_by(self.context.identity.id)
        }
        for zone, board in self._boards.items():
            gone = {*board.latest, *board.pushed} - {*self.federation.zone[zone].stations}
            if gone:
                board.latest = {s: each for s, each in board.latest.items() if s not in gone}
                self._push(zone, board)

    def handlers(self) -> Handlers:
        return {Offer: self._on_offer, ListRequest: self._on_request}

    def topics(self) -> Iterable[str]:
        yield self.context.topic(ListRequest, "+", self.context.identity.id, "+")
        for zone in self._boards:
            yield self.context.topic(Offer, zone, "+")

    def offers_in(self, zone: str) -> Mapping[str, Signed[Offer]] | None:
        """By station, as cars were last sent them. None for a zone that it does not serve."""
        return self._boards[zone].pushed if zone in self._boards else None

    def _board(self, zone: str) -> Board:
        if zone not in self._boards:
            raise BadMessageError("unexpected", "this cloudlet does not serve its zone")
        return self._boards[zone]

    def _on_offer(self, signed: Signed[Offer]) -> None:
        self.federation.require_station_in(signed.message.zone, signed.sender)
        offers.require_enrolled_kind(self.federation, signed)
        self._board(signed.message.zone).latest[signed.sender] = signed

    def _on_request(self, signed: Signed[ListRequest]) -> None:
        request = signed.message
        board = self._board(request.zone)
        self._requests[signed.sender] += 1
        if self._requests[signed.sender] > REQUESTS_PER_TICK:
            raise BadMessageError("over_quota", f"{signed.sender} asks too often")
        self.context.send(ListReply(request.zone, board.sequence, board.ranked, request.reply_to))

    def tick(self) -> None:
        self._requests.clear()
        # Those whose turn never came go first.
        zones = {zone: None for _, zone in self._turns} | dict.fromkeys(self._boards)
        now, span_s = self.context.now, self.federation.schedule.tick_s / 2
        self._turns = deque(
            (now + span_s * (at - at % ZONES_AT_ONCE) / len(zones), zone)
            for at, zone in enumerate(zones)
        )

    def alarms(self) -> Iterable[float]:
        return (self._turns[0][0],) if self._turns else ()

    def advance(self) -> None:
        while self._turns and self.context.is_due(self._turns[0][0]):
            if (zone := self._turns.popleft()[1]) in self._boards:
                self._push(zone, self._boards[zone])

    def _push(self, zone: str, board: Board) -> None:
        now, follows, before = self.context.now, board.sequence, board.pushed
        news = {station: offer for station, offer in board.latest.items() if board.is_news(offer)}
        board.latest.clear()
        stations = self.federation.zone[zone].stations
        known = (board.pushed | news).items()
        live = {s: offer for s, offer in known if s in stations and offers.is_live(offer, now)}
        if live != board.pushed:
            board.pushed = live
            board.sequence += 1
            board.rank(now)
        # Also when nothing has changed: a car should find a fresh list, be it empty, at once.
        is_due = abs(now - board.listed_at) >= OFFER_LIFETIME_S / 2
        if (is_due or board.sequence != follows) and self.context.online_since is not None:
            board.listed_at = now
            self.context.send(ZoneList(zone, board.sequence, board.ranked))
        changed = [station for station in news if station in live]
        replaced = [before[station].payload for station in changed if station in before]
        packed = packed_offers.pack([live[station].payload for station in changed], replaced)
        tags = b"".join(map(packed_offers.tag_of, replaced))
        self.context.send(ZoneChanges(zone, board.sequence, packed, follows, tags))
