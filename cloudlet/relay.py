"""Carries claims and alignment queries from cars to a zone's stations, without their senders.

Each is checked against its car's quota, held until the tick, shuffled with the others, and sent
on under this cloudlet's key.
"""

import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from common.claims import unwrap
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.evaluations import SIGNATURE_BYTES
from common.messages import (
    MAX_CLAIMS_PER_BATCH,
    MAX_POINTS_PER_BATCH,
    MAX_QUERIES_PER_BATCH,
    ClaimBatch,
    Claims,
    Evaluations,
    Query,
    QueryBatch,
    QueryReply,
)
from common.quota import QUERIES_PER_ROUND, RoundQuota
from common.schedule import RELAY_PATIENCE_TICKS
from common.sequences import chunks
from common.wire import Signed

# Per car and zone. A car sends one a tick at the most, but two can fall in one tick of ours.
CLAIM_MESSAGES_PER_TICK = 2

T = TypeVar("T")


@dataclass
class PendingBatch:
    zone: str
    sent_at: float
    reply_to: list[str]
    answers: dict[str, tuple[bytes, ...]] = field(default_factory=dict)


class Relay(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # By zone, with their senders, who may be revoked before the tick.
        self._claims: dict[str, list[tuple[str, bytes]]] = {}
        self._queries: dict[str, list[tuple[str, Query]]] = {}
        self._pending: dict[str, PendingBatch] = {}
        self._claims_sent: Counter[tuple[str, str]] = Counter()
        self._quota = RoundQuota(context)

    def on_ledger(self) -> None:
        zones = self.federation.zones_served_by(self.context.identity.id)
        self._claims = {zone: self._claims.get(zone, []) for zone in zones}
        self._queries = {zone: self._queries.get(zone, []) for zone in zones}

    def handlers(self) -> Handlers:
        return {Claims: self._on_claims, Query: self._on_query, Evaluations: self._on_evaluations}

    def topics(self) -> Iterable[str]:
        me = self.context.identity.id
        return [self.context.topic(kind, "+", me, "+") for kind in self.handlers()]

    def _require_ours(self, message: Claims | Query) -> None:
        if message.zone not in self._claims or message.cloudlet != self.context.identity.id:
            raise BadMessageError("unexpected", "it is for another cloudlet")

    def _on_claims(self, signed: Signed[Claims]) -> None:
        self._require_ours(signed.message)
        key = (signed.sender, signed.message.zone)
        self._claims_sent[key] += 1
        if self._claims_sent[key] > CLAIM_MESSAGES_PER_TICK:
            raise BadMessageError("over_quota", f"{signed.sender} claims too often")
        sealing_key, message = self.context.identity.sealing_key, signed.message
        sealed = unwrap(self.federation, sealing_key, signed.sender, message.wrapped)
        self._claims[message.zone] += [(signed.sender, each) for each in sealed]

    def _on_query(self, signed: Signed[Query]) -> None:
        query = signed.message
        self._require_ours(query)
        if len(query.points) != self.federation.query_bytes:
            raise BadMessageError("malformed", "it is not padded to the round's size")
        self._quota.spend(f"{signed.sender}/{query.zone}", query.round, 1, limit=QUERIES_PER_ROUND)
        self._queries[query.zone].append((signed.sender, query))

    def _on_evaluations(self, signed: Signed[Evaluations]) -> None:
        batch = self._pending.get(signed.message.batch)
        if batch is None:
            raise BadMessageError("stale", "its batch has been answered")
        self.federation.require_station_in(batch.zone, signed.sender)
        answers = signed.message.answers
        if [*map(len, answers)] != [self.federation.query_bytes + SIGNATURE_BYTES] * len(
            batch.reply_to
        ):
            raise BadMessageError("malformed", "it does not match its batch")
        batch.answers[signed.sender] = answers
        if batch.answers.keys() >= set(self.federation.zone[batch.zone].stations):
            self._reply(signed.message.batch)

    def _reply(self, batch_id: str) -> None:
        batch = self._pending.pop(batch_id)
        for index, reply_to in enumerate(batch.reply_to):
            answers = {station: each[index] for station, each in sorted(batch.answers.items())}
            self.context.send(QueryReply(reply_to, answers))

    def tick(self) -> None:
        self._claims_sent.clear()
        for batch_id, batch in list(self._pending.items()):
            if self.context.ticks_since(batch.sent_at) >= RELAY_PATIENCE_TICKS:
                self._reply(batch_id)
        for zone in self._claims:
            self._forward_claims(zone)
            self._forward_queries(zone)

    def _shuffle_out(self, held: list[tuple[str, T]]) -> list[T]:
        nameless = [each for car, each in held if car in self.federation.vehicles]
        held.clear()
        secrets.SystemRandom().shuffle(nameless)
        return nameless

    def _forward_claims(self, zone: str) -> None:
        sealed = self._shuffle_out(self._claims[zone])
        for batch in chunks(sealed, MAX_CLAIMS_PER_BATCH):
            self.context.send(ClaimBatch(zone, tuple(batch)))

    def _forward_queries(self, zone: str) -> None:
        queries = self._shuffle_out(self._queries[zone])
        fitting = MAX_POINTS_PER_BATCH // self.federation.terms.max_visits
        for batch in chunks(queries, min(fitting, MAX_QUERIES_PER_BATCH)):
            batch_id = secrets.token_hex(16)
            reply_to = [query.reply_to for query in batch]
            self._pending[batch_id] = PendingBatch(zone, self.context.now, reply_to)
            points = b"".join(query.points for query in batch)
            self.context.send(QueryBatch(zone, max(q.round for q in batch), batch_id, points))
