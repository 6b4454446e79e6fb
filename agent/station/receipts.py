"""A station's side of a round: posts a receipt for every visit, and evaluates blinded queries.

It does the same for every visit and every query, so it cannot tell which of them matched.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from agent.audit.gate import BlockedError, Gate
from agent.light_client import LightClient
from common.context import Context
from common.core import Duty, Handlers
from common.crypto import oprf
from common.crypto.oprf import POINT_BYTES
from common.crypto.paillier import encryptor_for
from common.errors import BadMessageError
from common.evaluations import sign_evaluation
from common.federation import Federation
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


class Posting(Record, frozen=True):
    """A period's receipts are posted again if the key or the station's zone changes."""

    period: int
    epoch: int
    zone: str
    is_held: bool = False


class ReceiptDesk(Duty):
    def __init__(self, context: Context, gate: Gate, ledger: LightClient) -> None:
        super().__init__(context)
        self._gate = gate
        self._ledger = ledger
        self._visits = context.state.table("visits", StationVisit)
        self._posted = context.state.table("posted", Posting)
        self._posting: set[int] = set()
        self._quota = RoundQuota(context)

    def add(self, visit: StationVisit) -> None:
        self._visits[secrets.token_hex(8)] = visit

    def has_posted(self, period: int) -> bool:
        """A visit that is added now would get no receipt."""
        posted = self._posted.get(str(shelf_of(period)))
        is_out = posted is not None and posted.period == period and not posted.is_held
        return is_out or period in self._posting

    def handlers(self) -> Handlers:
        return {QueryBatch: self._on_queries}

    def topics(self) -> Iterable[str]:
        if zone := self._ledger.own_zone:
            yield self.context.topic(QueryBatch, zone, "+")

    def _on_queries(self, signed: Signed[QueryBatch]) -> None:
        batch = signed.message
        if batch.zone != self._ledger.own_zone:
            raise BadMessageError("unexpected", "it is for another zone")
        self.federation.require_server_of(batch.zone, signed.sender)
        queries, extra = divmod(len(batch.points), self.federation.query_bytes)
        if extra or not queries:
            raise BadMessageError("malformed", "it does not hold whole queries")
        asked = self.federation.progress.find(batch.round)
        if asked is None:
            raise BadMessageError("stale", f"round {batch.round} is not on the ledger")
        # No cloudlet can ask more than all the cars together could.
        limit = QUERIES_PER_ROUND * asked.fleet_size
        self._quota.spend(signed.sender, batch.round, queries, limit=limit)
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
        self.context.send(Evaluations(batch.zone, cloudlet, batch.batch, answers))

    def tick(self) -> None:
        schedule, now = self.federation.schedule, self.context.now
        oldest = oldest_period_in(schedule.period(now) - 1)
        # Visits age by later visits as well as by the clock, so a wild clock deletes none.
        newest = max((visit.period for visit in self._visits.values()), default=0)
        self._visits.discard_where(
            lambda visit: visit.period < min(oldest, newest - RECEIPT_ROUNDS)
        )
        open_round, zone = self.federation.open_round(now), self._ledger.own_zone
        if not self._gate.is_open:
            # What it holds back or discards meanwhile has to be posted again.
            posted = self._posted.items()
            self._posted.update({k: replace(p, is_held=True) for k, p in posted if not p.is_held})
        if open_round is None or zone is None or not self._gate.is_open:
            return
        for period in range(oldest, open_round + 1):
            posting = Posting(period, self.federation.committee.epoch, zone)
            is_due = (
                self._posted.get(str(shelf_of(period))) != posting and period not in self._posting
            )
            if is_due and self._ledger.require_fresh():
                self._posting.add(period)
                self.context.jobs.append(self._post(self.federation, posting))

    def _post(self, federation: Federation, posting: Posting) -> Iterator[None]:
        period = posting.period
        visits = [visit for visit in self._visits.values() if visit.period == period]
        batch: list[StationVisit | None] = [*visits, *[None] * (-len(visits) % PADDING_STEP)]
        secrets.SystemRandom().shuffle(batch)
        with suppress(BlockedError):
            sealed: list[bytes] = []
            for receipt in self._seal(federation, period, batch):
                sealed.append(receipt)
                if len(sealed) % RECEIPTS_PER_SLICE == 0:
                    yield
            if self.federation.committee.epoch == posting.epoch:
                self._publish(posting, batch, sealed)
        self._posting.discard(period)

    def _seal(
        self, federation: Federation, period: int, batch: list[StationVisit | None]
    ) -> Iterator[bytes]:
        if not batch:
            return
        schema, layout = federation.schema, federation.layout
        party = federation.station[self.context.identity.id].kind
        ciphertexts = layout.receipt_ciphertexts(party)
        encryptor = encryptor_for(layout.key, len(batch) * ciphertexts)
        # An identifier that could mean two visits opens neither.
        uses = Counter(each for visit in batch if visit for each in visit.identifiers)
        key = self.context.identity.alignment_key
        for visit in batch:
            identifiers = [each for each in visit.identifiers if uses[each] == 1] if visit else []
            row = schema.fixed_point(party, np.array(visit.row)) if visit and identifiers else None
            outputs = [oprf.evaluate_directly(key, identifier) for identifier in identifiers]
            yield self._gate.seal_receipt(layout, party, row, encryptor, outputs, period)

    def _publish(
        self, posting: Posting, batch: list[StationVisit | None], sealed: list[bytes]
    ) -> None:
        period, epoch, zone = posting.period, posting.epoch, posting.zone
        parts = chunks(sealed, Receipts.MAX_BYTES // 2 // len(sealed[0])) if sealed else [[]]
        messages = [
            Receipts(period, epoch, zone, at, len(parts), (*part,)) for at, part in enumerate(parts)
        ]
        shelf, cleared = shelf_of(period), self._gate.release_receipts(period, messages)
        if former := self._posted.get(str(shelf)):
            self.context.forget(Receipts, former.zone, shelf)
        for part in cleared:
            self.context.keep(part)
        self.context.send_kept(Receipts, zone, shelf)
        self._posted[str(shelf)] = posting
