"""Ranking's and learning's messages: who sends and reads each, where, how large, for how long.

A message's topic is `cloudletchain/<federation>/<KIND>/<address>`. `wire` signs and checks them,
and the brokers' access lists follow from the same declarations.
"""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from common.crypto.masking import SEALED_SEED_BYTES
from common.crypto.oprf import POINT_BYTES
from common.crypto.sealing import OVERHEAD_BYTES
from common.digests import Digest, digest_of
from common.federation import RoundNumber
from common.ledger.merkle import Inclusion
from common.members import Id, Role
from common.model.published import REFERENCE_MODEL
from common.schedule import Timestamp, shelf_of
from common.site import Record, Site
from common.zones import MAX_STATIONS

KIB = 1024
MIB = 1024 * KIB
OFFER_LIFETIME_S = 120.0
WAIT_STEP_MIN = 2
WAIT_STEPS = 31
MAX_LOG_PACE = 50.0
MAX_WAIT_MIN = 1000.0
SEALED_CLAIM_BYTES = 75
CLAIMS_PER_MESSAGE = 2
WRAPPED_BYTES = CLAIMS_PER_MESSAGE * SEALED_CLAIM_BYTES + OVERHEAD_BYTES
MAX_CLAIMS_PER_BATCH = 4096
MAX_POINTS_PER_BATCH = 100_000
MAX_QUERIES_PER_BATCH = 4096
MAX_UPLOADS_PER_FETCH = 512
MAX_OFFER_BYTES = 16 * KIB
MAX_LIST_BYTES = MAX_STATIONS * MAX_OFFER_BYTES + KIB
TAG_BYTES = 4

# Which of a member's brokers a message leaves by: each, any one, or the one that the request
# came by. One is enough to reach the cloudlets, which listen on all.
Route = Literal["each", "one", "back"]
Count = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
# A random, single-use topic level, so that a reply need not name the car that asked.
Nonce = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
SealedClaim = Annotated[bytes, Meta(min_length=SEALED_CLAIM_BYTES, max_length=SEALED_CLAIM_BYTES)]


class Message(Record, frozen=True):
    KIND: ClassVar[str]
    SENDERS: ClassVar[tuple[Role, ...]]
    READERS: ClassVar[tuple[Role, ...]] = ("cloudlet",)
    # A format string over the message, `m`, and its `sender`. Only `m.to` may read what names it.
    ADDRESS: ClassVar[str]
    MAX_BYTES: ClassVar[int] = KIB
    # None for a message that its round or its height dates instead.
    LIFETIME_S: ClassVar[float | None] = OFFER_LIFETIME_S
    RETAINED: ClassVar[bool] = False
    ROUTE: ClassVar[Route] = "each"
    # Set where a repeat, or an old one after a new one, does no harm.
    IDEMPOTENT: ClassVar[bool] = False
    # Set where the content carries its own proof, so that its sender need not be known.
    PROVES_ITSELF: ClassVar[bool] = False
    # Set for what is learned from private data. It leaves only as the audit gate has cleared it.
    IS_PRIVATE: ClassVar[bool] = False
    # Set for a request that a driver waits on. It goes ahead of others, and its handler may only
    # reply: nothing is stored after it, and no duty advances.
    IS_PROMPT: ClassVar[bool] = False
    # Unset where readers notice a loss by themselves, and so subscribe at QoS 0 to save data.
    IS_CONFIRMED: ClassVar[bool] = True

    def address(self, sender: str) -> str:
        return self.ADDRESS.format(m=self, sender=sender)


class RoundMessage(Message, frozen=True):
    LIFETIME_S: ClassVar[float | None] = None
    IDEMPOTENT, ADDRESS = True, "{sender}"

    round: RoundNumber


class Score(Record, frozen=True, array_like=True):
    """A party's share u of each of the model's outputs."""

    log_pace: Annotated[float, Meta(ge=-MAX_LOG_PACE, le=MAX_LOG_PACE)]
    wait_min: Annotated[float, Meta(ge=-MAX_WAIT_MIN, le=MAX_WAIT_MIN)]

    @classmethod
    def held(cls, log_pace: float, wait_min: float) -> "Score":
        """Within the bounds. The ledger takes any model that a cohort's sums lead to."""
        return cls(
            max(-MAX_LOG_PACE, min(log_pace, MAX_LOG_PACE)),
            max(-MAX_WAIT_MIN, min(wait_min, MAX_WAIT_MIN)),
        )


class BankOffer(Record, frozen=True):
    # Whole minutes of wait, for an arrival every WAIT_STEP_MIN from the offer's `waits_from`.
    # Zeros at the end are left off.
    waits_min: Annotated[bytes, Meta(max_length=WAIT_STEPS)]
    # One for each of the bank's products: under the offer's model, and under the reference model
    # for a car that has another.
    scores: tuple[Score, ...]
    reference_scores: tuple[Score, ...]


class Offer(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "offer", ("station",), "{m.zone}/{sender}"
    MAX_BYTES, ROUTE = MAX_OFFER_BYTES, "one"

    zone: Id
    site: Site
    model_round: Annotated[int, Meta(ge=REFERENCE_MODEL)]
    waits_from: Timestamp
    banks: tuple[BankOffer, ...]

    def __post_init__(self) -> None:
        products = [(len(bank.products),) * 2 for bank in self.site.banks]
        if products != [(len(bank.scores), len(bank.reference_scores)) for bank in self.banks]:
            raise ValueError("the scores do not match the site's products")


class ZoneList(Message, frozen=True):
    """A zone's live offers, as their stations signed them, cheapest first."""

    KIND, SENDERS, ADDRESS, RETAINED = "list", ("cloudlet",), "{m.zone}/{sender}", True
    MAX_BYTES, READERS = MAX_LIST_BYTES, ("vehicle",)

    zone: Id
    sequence: Count
    # See `packed_offers`.
    offers: bytes


class ZoneChanges(ZoneList, frozen=True):
    """The offers that are new since list `follows`. Sent every tick, so silence means a fault."""

    KIND, RETAINED = "changes", False
    IS_CONFIRMED = False

    follows: Count
    # The tags of that list's offers that these replace.
    replaces: Annotated[bytes, Meta(max_length=MAX_STATIONS * TAG_BYTES)] = b""


class ListRequest(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "list-request", ("vehicle",), "{m.zone}/{m.cloudlet}/{sender}"
    IS_PROMPT = True

    zone: Id
    cloudlet: Id
    reply_to: Nonce


class ListReply(ZoneList, frozen=True):
    KIND, ADDRESS, RETAINED, ROUTE = "list-reply", "{m.reply_to}", False, "back"
    IS_CONFIRMED = False

    reply_to: Nonce


class Claims(Message, frozen=True):
    """Always two, each a claim, a withdrawal or a decoy, sealed together to the cloudlet."""

    KIND, SENDERS, ADDRESS = "claims", ("vehicle",), "{m.zone}/{m.cloudlet}/{sender}"

    zone: Id
    cloudlet: Id
    wrapped: Annotated[bytes, Meta(min_length=WRAPPED_BYTES, max_length=WRAPPED_BYTES)]


class ClaimBatch(Message, frozen=True):
    KIND, SENDERS, ADDRESS, MAX_BYTES = "claim-batch", ("cloudlet",), "{m.zone}/{sender}", 512 * KIB
    READERS = ("station",)

    zone: Id
    sealed: Annotated[tuple[SealedClaim, ...], Meta(max_length=MAX_CLAIMS_PER_BATCH)]


class Query(Message, frozen=True):
    """Blinded identifiers, padded to the round's `max_visits`."""

    KIND, SENDERS, ADDRESS = "query", ("vehicle",), "{m.zone}/{m.cloudlet}/{sender}"
    MAX_BYTES = MAX_POINTS_PER_BATCH * POINT_BYTES + KIB

    zone: Id
    cloudlet: Id
    round: RoundNumber
    reply_to: Nonce
    points: bytes


class QueryBatch(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "query-batch", ("cloudlet",), "{m.zone}/{sender}"
    MAX_BYTES, READERS = Query.MAX_BYTES, ("station",)

    zone: Id
    round: RoundNumber
    batch: Nonce
    points: bytes


class Evaluations(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "evaluations", ("station",), "{m.zone}/{m.cloudlet}/{sender}"
    MAX_BYTES = Query.MAX_BYTES + MIB

    zone: Id
    cloudlet: Id
    batch: Nonce
    # A signed evaluation of each of the batch's queries.
    answers: tuple[bytes, ...]


class QueryReply(Message, frozen=True):
    """The signed evaluations of a query, by each station of the zone that gave one."""

    KIND, SENDERS, ADDRESS, MAX_BYTES = "query-reply", ("cloudlet",), "{m.reply_to}", 8 * MIB
    READERS = ("vehicle",)

    reply_to: Nonce
    answers: Annotated[dict[Id, bytes], Meta(max_length=MAX_STATIONS)]


class Receipts(RoundMessage, frozen=True):
    """One part of a station's sealed receipts for period `round`."""

    KIND, SENDERS, MAX_BYTES = "receipts", ("station",), MIB
    IS_PRIVATE = True
    ADDRESS, RETAINED, READERS = "{m.zone}/{m.shelf}/{sender}/{m.part}", True, ("vehicle",)

    # Of the committee's key.
    epoch: int
    zone: Id
    part: Annotated[int, Meta(ge=0)]
    parts: Annotated[int, Meta(ge=1, le=10_000)]
    sealed: tuple[bytes, ...]

    def __post_init__(self) -> None:
        if self.part >= self.parts:
            raise ValueError("`part` is not below `parts`")

    @property
    def shelf(self) -> int:
        return shelf_of(self.round)


class MaskedUpdate(Record, frozen=True, array_like=True):
    """A car's update to the battery model."""

    # The one that it was trained from.
    model: Digest
    masked: bytes
    seeds: tuple[
        Annotated[bytes, Meta(min_length=SEALED_SEED_BYTES, max_length=SEALED_SEED_BYTES)], ...
    ]

    @staticmethod
    def context(federation_id: str, round_number: int, car: str) -> bytes:
        """Bound to this, a seed that is copied into another upload does not open."""
        return digest_of("cloudletchain mask", federation_id, round_number, car)


class Upload(RoundMessage, frozen=True):
    KIND, SENDERS, MAX_BYTES = "upload", ("vehicle",), MIB
    IS_PRIVATE = True

    epoch: int
    ciphertexts: bytes
    battery: MaskedUpdate | None = None


class UploadStored(RoundMessage, frozen=True):
    """A cloudlet's word that an upload is on its disk, and that it backs no cohort without it."""

    KIND, SENDERS, READERS = "upload-stored", ("cloudlet",), ("vehicle",)
    ADDRESS, ROUTE = "{m.to}/{sender}", "back"

    to: Id
    digest: Digest


class UploadsRequest(RoundMessage, frozen=True):
    KIND, SENDERS, MAX_BYTES = "uploads-request", ("cloudlet",), 32 * KIB
    ADDRESS, IDEMPOTENT, LIFETIME_S = "{m.cloudlet}/{sender}", False, Message.LIFETIME_S

    cloudlet: Id
    digests: Annotated[tuple[Digest, ...], Meta(max_length=MAX_UPLOADS_PER_FETCH)]


class UploadsReply(RoundMessage, frozen=True):
    """Uploads as their cars signed them."""

    KIND, SENDERS, MAX_BYTES = "uploads-reply", ("cloudlet",), 8 * MIB
    ADDRESS, ROUTE = "{m.to}/{sender}", "back"

    to: Id
    uploads: Annotated[tuple[bytes, ...], Meta(max_length=MAX_UPLOADS_PER_FETCH)]


class CohortRequest(RoundMessage, frozen=True):
    """Asks whether an upload is in the round's final cohort."""

    KIND, SENDERS, ADDRESS = "cohort-request", ("vehicle",), "{m.cloudlet}/{sender}"
    IDEMPOTENT, LIFETIME_S = False, Message.LIFETIME_S

    cloudlet: Id
    digest: Digest


class CohortReply(RoundMessage, frozen=True):
    """The entries of the cohort's roll on either side of where the upload is, or would be."""

    KIND, SENDERS, READERS, MAX_BYTES = "cohort-reply", ("cloudlet",), ("vehicle",), 4 * KIB
    ADDRESS, ROUTE = "{m.to}/{sender}", "back"

    to: Id
    around: Annotated[tuple[Inclusion, ...], Meta(max_length=2)]


class Shares(RoundMessage, frozen=True):
    """A member's answer for the product of the round's final cohort, by piece number."""

    KIND, SENDERS, MAX_BYTES = "shares", ("cloudlet",), 4 * MIB

    pieces: dict[int, bytes]


class Streams(RoundMessage, frozen=True):
    """A member's sum of the final cohort's masks, by piece number."""

    KIND, SENDERS, MAX_BYTES = "streams", ("cloudlet",), 4 * MIB
    ROUTE: ClassVar[Route] = "one"

    pieces: dict[int, bytes]


class BatteryModelRequest(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "battery-model-request", ("vehicle",), "{m.cloudlet}/{sender}"

    cloudlet: Id
    digest: Digest


class BatteryModelReply(Message, frozen=True):
    KIND, SENDERS, READERS, MAX_BYTES = "battery-model", ("cloudlet",), ("vehicle",), MIB
    ADDRESS, ROUTE, IDEMPOTENT = "{m.to}/{sender}", "back", True

    to: Id
    model: bytes


class AuditClear(Message, frozen=True):
    KIND, SENDERS, READERS = "audit-clear", ("operator",), ("vehicle", "station")
    ADDRESS = "{m.to}/{sender}"

    to: Id
    command: Nonce


class AuditAnswer(Message, frozen=True):
    KIND, SENDERS, READERS = "audit-answer", ("vehicle", "station"), ("operator",)
    ADDRESS, ROUTE = "{m.to}/{sender}", "back"

    to: Id
    command: Nonce
    # The one that had failed, if any.
    check: Annotated[str, Meta(pattern=r"\A[a-z-]{1,20}\Z")] | None
