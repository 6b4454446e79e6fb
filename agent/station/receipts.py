"""A station's side of a round: posts a receipt for every visit, and evaluates blinded queries.

It does the same for every visit and every query, so it cannot tell which of them matched.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from agent.audit.gate import BlockedError, Gate
from common import receipts
from common.core import Context, Duty, Handlers
from common.crypto import oprf
from common.crypto.oprf import POINT_BYTES
from common.crypto.paillier import encryptor_for
from common.errors import BadMessageError
from common.evaluations import sign_evaluation
from common.messages import Evaluations, QueryBatch, Receipts
from common.quota import QUERIES_PER_ROUND, RoundQuota
from common.schedule import RECEIPT_ROUNDS, oldest_period_in, shelf_of
from common.sequences import chunks
from common.site import Record
from common.wire import Signed

# Batches are padded to a multiple of this, so that they do not give the exact count of visits.
PADDING_STEP = 8
# The sizes of a job's slices: each takes some tens of milliseconds on a server.
RECEIPTS_PER_SLICE = 16
POINTS_PER_SLICE = 512


class StationVisit(Record, frozen=True):
    period: int
    identifiers: frozenset[bytes]
    row: tuple[float, ...]


class ReceiptDesk(Duty):
    def __init__(self, context: Context, gate: Gate) -> None:
        super().__init__(context)
        self._gate = gate
        self._party = self.federation.station[context.identity.id].kind
        self._zone = self.federation.zone_of[context.identity.id]
        self._visits = context.state.table("visits", StationVisit)
        self._posted = context.state.table("posted", int)
        self._posting: set[int] = set()
        # No cloudlet can ask more than all the cars together could.
        self._quota = RoundQuota(context, QUERIES_PER_ROUND * len(self.federation.vehicles))

    def add(self, visit: StationVisit) -> None:
        self._visits[secrets.token_hex(8)] = visit

    def handlers(self) -> Handlers:
        return {QueryBatch: self._on_queries}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(QueryBatch, self._zone, "+")]

    def _on_queries(self, signed: Signed[QueryBatch]) -> None:
        batch = signed.message
        self.federation.require_server_of(self._zone, signed.sender)
        queries, extra = divmod(len(batch.points), self.federation.query_bytes)
        if extra or not queries:
            raise BadMessageError("malformed", "it does not hold whole queries")
        self._quota.spend(signed.sender, batch.round, queries)
        if self._gate.is_open:
            self.context.jobs.append(self._evaluate(signed.sender, batch))

    def _evaluate(self, cloudlet: str, batch: QueryBatch) -> Iterator[None]:
        identity, slices = self.context.identity, []
        for points in chunks(batch.points, POINTS_PER_SLICE * POINT_BYTES):
            slices.append(oprf.evaluate(identity.alignment_key, points))
            yield
        queries, results = (
            chunks(each, self.federation.query_bytes) for each in (batch.points, b"".join(slices))
        )
        answers = tuple(
            sign_evaluation(self.federation, identity, query, evaluated)
            for query, evaluated in zip(queries, results, strict=True)
        )
        self.context.send(Evaluations(self._zone, cloudlet, batch.batch, answers))

    def tick(self) -> None:
        schedule, now = self.federation.schedule, self.context.now
        oldest = oldest_period_in(schedule.period(now) - 1)
        # Visits age by later visits as well as by the clock, so a wild clock deletes none.
        newest = max((visit.period for visit in self._visits.values()), default=0)
        self._visits.discard_where(
            lambda visit: visit.period < min(oldest, newest - RECEIPT_ROUNDS)
        )
        open_round = schedule.open_round(now)
        if open_round is None or not self._gate.is_open:
            return
        for period in range(oldest, open_round + 1):
            is_posted = self._posted.get(str(shelf_of(period))) == period
            if not is_posted and period not in self._posting:
                self._posting.add(period)
                self.context.jobs.append(self._post(period))

    def _post(self, period: int) -> Iterator[None]:
        visits = [visit for visit in self._visits.values() if visit.period == period]
        batch: list[StationVisit | None] = [*visits, *[None] * (-len(visits) % PADDING_STEP)]
        secrets.SystemRandom().shuffle(batch)
        with suppress(BlockedError):
            sealed: list[bytes] = []
            for receipt in self._seal(period, batch):
                sealed.append(receipt)
                if len(sealed) % RECEIPTS_PER_SLICE == 0:
                    yield
            self._publish(period, batch, sealed)
        self._posting.discard(period)

    def _seal(self, period: int, batch: list[StationVisit | None]) -> Iterator[bytes]:
        if not batch:
            return
        schema, layout = self.federation.schema, self.federation.layout
        ciphertexts = layout.receipt_ciphertexts(self._party)
        encryptor = encryptor_for(layout.key, len(batch) * ciphertexts)
        # An identifier that could mean two visits opens neither.
        uses = Counter(each for visit in batch if visit for each in visit.identifiers)
        key = self.context.identity.alignment_key
        for visit in batch:
            identifiers = [each for each in visit.identifiers if uses[each] == 1] if visit else []
            if visit and identifiers:
                row = schema.fixed_point(self._party, np.array(visit.row))
                body = self._gate.release_receipt(self._party, row, encryptor)
            else:
                body = bytes(ciphertexts * layout.key.ciphertext_bytes)
            outputs = [oprf.evaluate_directly(key, identifier) for identifier in identifiers]
            yield receipts.seal_receipt(body, outputs, period)

    def _publish(self, period: int, batch: list[StationVisit | None], sealed: list[bytes]) -> None:
        shelf, epoch = shelf_of(period), self.federation.committee.epoch
        parts = chunks(sealed, Receipts.MAX_BYTES // 2 // len(sealed[0])) if sealed else [[]]
        self.context.forget(Receipts, self._zone, shelf)
        for number, part in enumerate(parts):
            self.context.keep(Receipts(period, epoch, self._zone, number, len(parts), tuple(part)))
        self._posted[str(shelf)] = period
