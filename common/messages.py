"""Every message on the broker: who may send it, where, how large, and for how long it counts.

A message's topic is `cloudletchain/<federation>/<KIND>/<address>`. `wire` signs and checks them.
"""

from typing import Annotated, ClassVar

from msgspec import Meta

from common.crypto.oprf import POINT_BYTES
from common.crypto.sealing import OVERHEAD_BYTES
from common.federation import Role
from common.model.privacy import LARGEST_COHORT
from common.schedule import Timestamp, shelf_of
from common.site import Record, Site
from common.zones import MAX_STATIONS, Id

KIB = 1024
MIB = 1024 * KIB
OFFER_LIFETIME_S = 120.0
WAIT_STEP_MIN = 2
WAIT_STEPS = 31
SEALED_CLAIM_BYTES = 75
CLAIMS_PER_MESSAGE = 2
WRAPPED_BYTES = CLAIMS_PER_MESSAGE * SEALED_CLAIM_BYTES + OVERHEAD_BYTES
MAX_CLAIMS_PER_BATCH = 4096
MAX_POINTS_PER_BATCH = 100_000
MAX_QUERIES_PER_BATCH = 4096
REFERENCE_MODEL = -1

RoundNumber = Annotated[int, Meta(ge=0, lt=2**31)]
Count = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
# A random, single-use topic level, so that a reply need not name the car that asked.
Nonce = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
SealedClaim = Annotated[bytes, Meta(min_length=SEALED_CLAIM_BYTES, max_length=SEALED_CLAIM_BYTES)]
SignedOffers = Annotated[tuple[bytes, ...], Meta(max_length=MAX_STATIONS)]


class Message(Record, frozen=True):
    KIND: ClassVar[str]
    SENDER: ClassVar[Role]
    # A format string over the message, `m`, and its `sender`.
    ADDRESS: ClassVar[str]
    MAX_BYTES: ClassVar[int] = KIB
    # None for a message that its round dates instead.
    LIFETIME_S: ClassVar[float | None] = OFFER_LIFETIME_S
    RETAINED: ClassVar[bool] = False

    def address(self, sender: str) -> str:
        return self.ADDRESS.format(m=self, sender=sender)


class RoundMessage(Message, frozen=True):
    """Retained, so that a member that was away still gets it."""

    LIFETIME_S = None
    RETAINED = True
    ADDRESS = "{sender}"

    round: RoundNumber
    # Of the committee's key.
    epoch: int


class Score(Record, frozen=True, array_like=True):
    """A party's share u of each of the model's outputs."""

    log_pace: Annotated[float, Meta(ge=-50, le=50)]
    wait_min: Annotated[float, Meta(ge=-1000, le=1000)]


class BankOffer(Record, frozen=True):
    # Whole minutes of wait, for an arrival every WAIT_STEP_MIN from the offer's `waits_from`.
    # Zeros at the end are left off.
    waits_min: Annotated[bytes, Meta(max_length=WAIT_STEPS)]
    # One for each of the bank's products: under the offer's model, and under the reference model
    # for a car that has another.
    scores: tuple[Score, ...]
    reference_scores: tuple[Score, ...]


class Offer(Message, frozen=True):
    KIND, SENDER, ADDRESS, MAX_BYTES = "offer", "station", "{m.zone}/{sender}", 16 * KIB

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

    KIND, SENDER, ADDRESS, RETAINED = "list", "cloudlet", "{m.zone}/{sender}", True
    MAX_BYTES = MAX_STATIONS * Offer.MAX_BYTES + KIB

    zone: Id
    sequence: Count
    offers: SignedOffers


class ZoneChanges(ZoneList, frozen=True):
    """The offers that are new since list `follows`. Sent every tick, so silence means a fault."""

    KIND, RETAINED = "changes", False

    follows: Count


class ListRequest(Message, frozen=True):
    KIND, SENDER, ADDRESS = "list-request", "vehicle", "{m.zone}/{m.cloudlet}/{sender}"

    zone: Id
    cloudlet: Id
    reply_to: Nonce


class ListReply(ZoneList, frozen=True):
    KIND, ADDRESS, RETAINED = "list-reply", "{m.reply_to}", False

    reply_to: Nonce


class Claims(Message, frozen=True):
    """Always two, each a claim, a withdrawal or a decoy, sealed together to the cloudlet."""

    KIND, SENDER, ADDRESS = "claims", "vehicle", "{m.zone}/{m.cloudlet}/{sender}"

    zone: Id
    cloudlet: Id
    wrapped: Annotated[bytes, Meta(min_length=WRAPPED_BYTES, max_length=WRAPPED_BYTES)]


class ClaimBatch(Message, frozen=True):
    KIND, SENDER, ADDRESS, MAX_BYTES = "claim-batch", "cloudlet", "{m.zone}/{sender}", 512 * KIB

    zone: Id
    sealed: Annotated[tuple[SealedClaim, ...], Meta(max_length=MAX_CLAIMS_PER_BATCH)]


class Query(Message, frozen=True):
    """Blinded identifiers, padded to the round's `max_visits`."""

    KIND, SENDER, ADDRESS = "query", "vehicle", "{m.zone}/{m.cloudlet}/{sender}"
    MAX_BYTES = MAX_POINTS_PER_BATCH * POINT_BYTES + KIB

    zone: Id
    cloudlet: Id
    round: RoundNumber
    reply_to: Nonce
    points: bytes


class QueryBatch(Message, frozen=True):
    KIND, SENDER, ADDRESS = "query-batch", "cloudlet", "{m.zone}/{sender}"
    MAX_BYTES = Query.MAX_BYTES

    zone: Id
    round: RoundNumber
    batch: Nonce
    points: bytes


class Evaluations(Message, frozen=True):
    KIND, SENDER, ADDRESS = "evaluations", "station", "{m.zone}/{m.cloudlet}/{sender}"
    MAX_BYTES = Query.MAX_BYTES + MIB

    zone: Id
    cloudlet: Id
    batch: Nonce
    # A signed evaluation of each of the batch's queries.
    answers: tuple[bytes, ...]


class QueryReply(Message, frozen=True):
    """Each station's signed evaluation of a query, in the zone's order; empty if it gave none."""

    KIND, SENDER, ADDRESS, MAX_BYTES = "query-reply", "cloudlet", "{m.reply_to}", 8 * MIB

    reply_to: Nonce
    answers: Annotated[tuple[bytes, ...], Meta(max_length=MAX_STATIONS)]


class Receipts(RoundMessage, frozen=True):
    """One part of a station's sealed receipts for period `round`."""

    KIND, SENDER, MAX_BYTES = "receipts", "station", MIB
    ADDRESS = "{m.zone}/{m.shelf}/{sender}/{m.part}"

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


class Upload(RoundMessage, frozen=True):
    KIND, SENDER, MAX_BYTES = "upload", "vehicle", MIB

    ciphertexts: bytes


class Endorsement(RoundMessage, frozen=True):
    """A member's one vote for a round's cohort. With no uploads, a vote to open nothing."""

    KIND, SENDER, MAX_BYTES = "endorsement", "cloudlet", MIB

    uploads: Annotated[tuple[Digest, ...], Meta(max_length=LARGEST_COHORT)]


class Shares(RoundMessage, frozen=True):
    """A member's answer for the product of the round's final cohort, by piece number."""

    KIND, SENDER, MAX_BYTES = "shares", "cloudlet", 4 * MIB

    pieces: dict[int, bytes]


class Model(RoundMessage, frozen=True):
    """The model after a round, with the noised sums of all rounds that it rests on."""

    KIND, SENDER, MAX_BYTES = "model", "cloudlet", MIB

    cohort_size: Count
    visits: Finite
    noise_variance: Annotated[float, Meta(ge=0, le=1e30)]
    sums: tuple[Finite, ...]
    theta: tuple[Finite, ...]
