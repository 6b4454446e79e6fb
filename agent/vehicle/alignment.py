"""Finds the receipts for a car's visits without showing anyone which they are.

The car sends each zone a padded set of blinded identifiers, every station there evaluates them
all, and the car fetches every station's whole batch. What it sends and waits for never depends on
which station it visited or on what matched: a cloudlet could otherwise spoil one station's answer
and watch for a reaction.
"""

import secrets
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

from agent.vehicle.batches import Batches
from common.context import Context
from common.crypto import oprf
from common.crypto.oprf import POINT_BYTES
from common.errors import BadMessageError
from common.evaluations import verify_evaluation
from common.messages import Query, QueryReply, Receipts
from common.model.layout import Receipt
from common.quota import QUERIES_PER_ROUND
from common.receipts import sealed_bytes
from common.schedule import ALIGNMENT_PATIENCE_TICKS, RELAY_PATIENCE_TICKS, shelf_of
from common.site import Record
from common.wire import Signed


class CarVisit(Record, frozen=True):
    period: int
    identifier: bytes
    # One, except in `fit`, where a record may have a charger and a fuel station in one zone.
    stations: tuple[str, ...]
    row: tuple[float, ...]
    # The round whose upload has had this visit's one use.
    spent_in: int | None = None


@dataclass(frozen=True)
class Found:
    station: str
    # Among the station's receipts for the period.
    position: int
    receipt: Receipt


@dataclass(frozen=True)
class Match:
    visit: CarVisit
    found: tuple[Found, ...]


@dataclass
class ZoneQuery:
    visits: dict[str, CarVisit]
    factors: list[bytes]
    points: bytes
    # The cloudlets still to try, in order.
    servers: list[str]
    reply_to: str = field(default_factory=lambda: secrets.token_hex(16))
    sent_on_tick: int | None = None
    # By station, for those that have answered.
    evaluations: dict[str, bytes] = field(default_factory=dict)


class Alignment:
    """One car's alignment for one round, with the zones as they were when it began."""

    def __init__(
        self,
        context: Context,
        round_number: int,
        visits: Mapping[str, CarVisit],
        absent: Container[str],
        held_bytes: float,
    ) -> None:
        self._absent = absent
        self.round = round_number
        self._context = context
        self._federation = context.federation
        # Counted only while online, so a patchy network loses no progress.
        self._ticks = 0
        self._periods = {visit.period for visit in visits.values()}
        sought = {(each, visit.period) for visit in visits.values() for each in visit.stations}
        self.batches = Batches(sought, held_bytes)
        by_zone: dict[str, dict[str, CarVisit]] = {}
        for key, visit in visits.items():
            zone = self._federation.zone_of[visit.stations[0]]
            by_zone |= {e: by_zone.get(e, {}) for e in self._federation.atlas.cover[zone]}
            by_zone[zone][key] = visit
        # Sorted, since the order of first visits would tell the way that the car went.
        self._queries = {zone: self._blind(zone, by_zone[zone]) for zone in sorted(by_zone)}

    def _blind(self, zone: str, visits: dict[str, CarVisit]) -> ZoneQuery:
        blinded = [oprf.blind(visit.identifier) for visit in visits.values()]
        padding = (
            oprf.padding_point() for _ in range(self._federation.terms.max_visits - len(visits))
        )
        points = b"".join(chain((point for _, point in blinded), padding))
        servers = list(self._federation.servers[zone])
        secrets.SystemRandom().shuffle(servers)
        servers.sort(key=self._absent.__contains__)
        factors = [factor for factor, _ in blinded]
        return ZoneQuery(visits, factors, points, servers * QUERIES_PER_ROUND)

    def topics(self) -> Iterator[str]:
        for zone, query in self._queries.items():
            yield self._context.topic(QueryReply, query.reply_to)
            for period in self._periods:
                yield self._context.topic(Receipts, zone, shelf_of(period), "#")

    def _lacks_answers(self, zone: str) -> bool:
        return len(self._queries[zone].evaluations) < len(self._federation.zone[zone].stations)

    def _is_awaited(self, query: ZoneQuery) -> bool:
        sent_on = query.sent_on_tick
        return sent_on is not None and self._ticks - sent_on < 2 * RELAY_PATIENCE_TICKS

    def tick(self) -> None:
        """Ask again, by another cloudlet, while any station at all has not answered."""
        self._ticks += 1
        for zone, query in self._queries.items():
            if self._lacks_answers(zone) and query.servers and not self._is_awaited(query):
                query.sent_on_tick, server = self._ticks, query.servers.pop(0)
                self._context.send(Query(zone, server, self.round, query.reply_to, query.points))

    def on_reply(self, signed: Signed[QueryReply]) -> None:
        for zone, query in self._queries.items():
            if query.reply_to != signed.message.reply_to:
                continue
            query.evaluations |= {
                station: verify_evaluation(self._federation, station, query.points, answer)
                for station, answer in signed.message.answers.items()
                if station in self._federation.zone[zone].stations
            }

    def on_receipts(self, signed: Signed[Receipts]) -> None:
        part, layout = signed.message, self._federation.layout
        is_sought = part.round in self._periods and part.epoch == self._federation.committee.epoch
        if not is_sought or part.zone not in self._queries:
            return
        if signed.sender not in self._federation.zone[part.zone].stations:
            return
        ciphertexts = layout.receipt_ciphertexts(self._federation.station[signed.sender].kind)
        if {*map(len, part.sealed)} - {sealed_bytes(ciphertexts * layout.key.ciphertext_bytes)}:
            raise BadMessageError("malformed", "a receipt has the wrong size")
        self.batches.add(signed.sender, part)

    @property
    def is_finished(self) -> bool:
        return self._ticks >= ALIGNMENT_PATIENCE_TICKS or all(map(self._has_all, self._queries))

    def _has_all(self, zone: str) -> bool:
        """All that will come: no more answers to wait for, and the batches of those that came."""
        query = self._queries[zone]
        if self._lacks_answers(zone) and (query.servers or self._is_awaited(query)):
            return False
        return all(self.batches.is_whole((s, p)) for s in query.evaluations for p in self._periods)

    def tried(self) -> list[str]:
        """The keys of the visits in zones that replied, whether or not they matched."""
        return [
            key for query in self._queries.values() if query.evaluations for key in query.visits
        ]

    def matches(self) -> list[Match]:
        matches = []
        for query in self._queries.values():
            for index, visit in enumerate(query.visits.values()):
                found = [self._find(query, index, visit, each) for each in visit.stations]
                if all(found):
                    matches.append(Match(visit, tuple(filter(None, found))))
        # A receipt that two visits open belongs to one at most, and there is no telling which.
        uses = Counter((m.visit.period, f.station, f.position) for m in matches for f in m.found)
        return [
            match
            for match in matches
            if all(uses[match.visit.period, f.station, f.position] == 1 for f in match.found)
        ]

    def _find(self, query: ZoneQuery, index: int, visit: CarVisit, station: str) -> Found | None:
        points = query.evaluations.get(station)
        # It may have been revoked since it answered.
        if points is None or station not in self._context.federation.station:
            return None
        point = points[index * POINT_BYTES : (index + 1) * POINT_BYTES]
        try:
            output = oprf.unblind(visit.identifier, query.factors[index], point)
            if (opened := self.batches.open((station, visit.period), output)) is None:
                return None
            position, body = opened
            party = self._federation.station[station].kind
            return Found(station, position, self._federation.layout.decode_receipt(party, body))
        except ValueError:
            return None
