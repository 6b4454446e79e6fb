"""Holds the current round's uploads: from cars while it is open, and later from peers.

An upload is acknowledged once it is stored. A validator backs no new cohort that leaves out a car
that it has acknowledged, and any two quorums share an honest validator. So a car with a quorum's
acknowledgements is in the final cohort, whoever mines it.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from common import wire
from common.battery.training_terms import is_asked
from common.battery.windows import SMALL
from common.context import Context
from common.core import Duty, Handlers
from common.errands import Job
from common.errors import BadMessageError
from common.federation import Round
from common.ledger.blocks import MAX_BLOCK_BYTES
from common.messages import (
    MAX_UPLOADS_PER_FETCH,
    Upload,
    UploadsReply,
    UploadsRequest,
    UploadStored,
)
from common.quota import RateLimit
from common.sequences import chunks
from common.site import Record
from common.wire import Signed

PATIENCE_S = 0.5
REQUESTS_PER_SECOND = 50
# Lists wait meanwhile, and a thousand take 35 ms.
DELETED_AT_ONCE = 32


class HeldUpload(Record, frozen=True, array_like=True):
    car: str
    round: int
    # As the car signed it.
    payload: bytes
    is_acknowledged: bool

    @property
    def upload(self) -> Upload:
        return wire.unpack(Upload, self.payload)[1]


class Uploads(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stored = context.state.table("uploads", HeldUpload)
        # Without those of past rounds, which leave the disk a few at a time.
        self._held = dict(self._stored)
        self._round: Round | None = None
        # Each car's upload, by its key in `_held`.
        self._acknowledged: dict[str, str] = {}
        self._wanted: set[bytes] = set()
        # Who is to be asked next, and when.
        self._source = ""
        self._ask_at = 0.0
        self._limit = RateLimit(context, REQUESTS_PER_SECOND)

    def __len__(self) -> int:
        return len(self._held)

    def handlers(self) -> Handlers:
        return {
            Upload: self._on_upload,
            UploadsRequest: self._on_request,
            UploadsReply: self._on_reply,
        }

    def topics(self) -> Iterable[str]:
        me, topic = self.context.identity.id, self.context.topic
        return [topic(Upload, "+"), topic(UploadsRequest, me, "+"), topic(UploadsReply, me, "+")]

    def on_ledger(self) -> None:
        self._wanted, rounds = set(), self.federation.progress.rounds
        if rounds and rounds[-1] != self._round:
            self._round = latest = rounds[-1]
            # Later ones stay: this ledger may be a backup, and still catching up.
            oldest = latest.number + latest.is_over
            if past := [key for key, held in self._held.items() if held.round < oldest]:
                for key in past:
                    del self._held[key]
                self.context.jobs.append(self._delete(past))
            self._acknowledged = {h.car: key for key, h in self._held.items() if h.is_acknowledged}

    def _delete(self, keys: Sequence[str]) -> Job:
        for some in chunks(keys, DELETED_AT_ONCE):
            for key in some:
                del self._stored[key]
            yield None

    def _hold(self, signed: Signed[Upload], *, is_acknowledged: bool) -> None:
        upload, current, layout = (
            signed.message,
            self.federation.progress.round,
            self.federation.layout,
        )
        if current is None or (upload.round, upload.epoch) != (current.number, current.epoch):
            raise BadMessageError("unexpected", f"it is for key epoch {upload.epoch}")
        if upload.battery is not None:
            if not is_asked(self.federation.id, current.number, current.fleet_size, signed.sender):
                raise BadMessageError("over_quota", "it was not asked for a battery update")
            # Not whether the round still trains: every cloudlet has to judge an upload alike.
            shape = (upload.battery.model, len(upload.battery.masked), len(upload.battery.seeds))
            pieces = len(self.federation.committee.mask_keys)
            if shape != (current.battery_model, 4 * SMALL.parameters, pieces):
                raise BadMessageError("malformed", "its battery update is not for this round")
        try:
            layout.key.decode(upload.ciphertexts, layout.ciphertext_count)
        except ValueError as error:
            raise BadMessageError("malformed", str(error)) from None
        key = signed.digest.hex()
        held = HeldUpload(signed.sender, upload.round, signed.payload, is_acknowledged)
        self._held[key] = self._stored[key] = held
        # Or a fetched copy could replace an acknowledged one.
        self._wanted.discard(signed.digest)

    def _on_upload(self, signed: Signed[Upload]) -> None:
        number, car, digest = signed.message.round, signed.sender, signed.digest
        if self.federation.open_round(self.context.now) != number:
            raise BadMessageError("stale", f"round {number} is not open")
        if car not in self._acknowledged:
            self._hold(signed, is_acknowledged=True)
            self._acknowledged[car] = digest.hex()
        if self._acknowledged[car] != digest.hex():
            raise BadMessageError("over_quota", f"{car} uploaded twice in one round")
        self.context.send(UploadStored(number, car, digest))

    def roll(self) -> bytes:
        """One upload for each enrolled car that has any."""
        by_car = {held.car: key for key, held in self._held.items()} | self._acknowledged
        keys = sorted(key for car, key in by_car.items() if car in self.federation.vehicles)
        return bytes.fromhex("".join(keys))

    def leaves_out(self, cohort: Iterable[HeldUpload]) -> bool:
        left_out = self._acknowledged.keys() - {held.car for held in cohort}
        return any(car in self.federation.vehicles for car in left_out)

    def gather(self, digests: Sequence[bytes], source: str) -> list[HeldUpload] | None:
        """These uploads, or None while it is fetching some, from `source` first."""
        wanted = {digest for digest in digests if digest.hex() not in self._held}
        # Only the latest counts: a liar's digests, which nobody holds, would fill every request.
        if wanted != self._wanted:
            self._wanted, self._source, self._ask_at = wanted, source, self.context.now
        return None if wanted else [self._held[digest.hex()] for digest in digests]

    @property
    def is_fetching(self) -> bool:
        return bool(self._wanted)

    def alarms(self) -> Iterable[float]:
        return (self._ask_at,) if self.is_fetching else ()

    def advance(self) -> None:
        if not self.is_fetching or not self.context.is_due(self._ask_at):
            return
        me = self.context.identity.id
        peers = [peer for peer in self.federation.roster.validators if peer != me]
        if self.federation.progress.round is None or not peers:
            self._wanted = set()
            return
        at = peers.index(self._source) if self._source in peers else 0
        self._ask(peers[at])
        self._source, self._ask_at = peers[(at + 1) % len(peers)], self.context.now + PATIENCE_S

    def _ask(self, peer: str) -> None:
        if self._wanted and (current := self.federation.progress.round) is not None:
            page = tuple(islice(sorted(self._wanted), MAX_UPLOADS_PER_FETCH))
            self.context.send(UploadsRequest(current.number, peer, page))

    def _on_request(self, signed: Signed[UploadsRequest]) -> None:
        self._limit.spend(signed.sender)
        payloads, room = [], MAX_BLOCK_BYTES
        for held in filter(None, (self._held.get(each.hex()) for each in signed.message.digests)):
            if (room := room - len(held.payload)) >= 0:
                payloads.append(held.payload)
        if payloads:
            self.context.send(UploadsReply(signed.message.round, signed.sender, tuple(payloads)))

    def _on_reply(self, signed: Signed[UploadsReply]) -> None:
        lacking = len(self._wanted)
        for payload in signed.message.uploads if lacking else ():
            upload = wire.verify(self.federation, Upload, payload, self.federation.revoked)
            if upload.digest in self._wanted:
                self._hold(upload, is_acknowledged=False)
        # The others are still asked in turn, or a liar could trickle them out one by one.
        if len(self._wanted) < lacking:
            self._ask(signed.sender)
