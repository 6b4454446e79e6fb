"""The messages that agree on blocks, spread them, and bring members in."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, ClassVar

from msgspec import Meta

from common import wire
from common.committee import Committee
from common.digests import Digest, digest_of
from common.errors import BadMessageError
from common.federation import MAX_CLOUDLETS, Federation, Progress
from common.ledger.blocks import (
    MAX_TRANSACTIONS,
    Block,
    FinalBlock,
    Header,
    Natural,
    Phase,
    Signatures,
)
from common.ledger.proofs import Checkpoint, Proof
from common.ledger.transactions import Signature, Transaction
from common.members import Id
from common.messages import KIB, MIB, Message, Nonce, Route
from common.site import Name, Record
from common.zones import Zone

HEARTBEAT_LIFETIME_S = 120.0
MAX_BLOCKS_PER_REPLY = 200

Heartbeats = Annotated[tuple[bytes, ...], Meta(max_length=MAX_CLOUDLETS)]
TlsKey = Annotated[bytes, Meta(min_length=33, max_length=33)]
CertificateChain = Annotated[tuple[bytes, ...], Meta(max_length=2)]


class Tally(Record, frozen=True, array_like=True):
    """Validators' votes for one block, or for none, in one phase of one turn."""

    turn: Natural
    phase: Phase
    block_hash: Digest | None
    signatures: Signatures


class Proposal(Record, frozen=True, array_like=True):
    turn: Natural
    block: Block
    # The quorum of prevotes that the block got in an earlier turn, if it is proposed again.
    backing: Tally | None
    signature: Signature


class Ballot(Message, frozen=True):
    """Votes and a proposal, the sender's own or passed on. Each has its own signature."""

    KIND, SENDERS, ADDRESS, MAX_BYTES = "ballot", ("cloudlet",), "{sender}", 5 * MIB
    LIFETIME_S, IDEMPOTENT = None, True
    ROUTE: ClassVar[Route] = "one"

    height: Natural
    tallies: Annotated[tuple[Tally, ...], Meta(max_length=4 * MAX_CLOUDLETS)]
    proposal: Proposal | None = None


class Reminder(Ballot, frozen=True):
    """All that its sender knows of an undecided turn. Whoever is further on should say so."""

    KIND, ROUTE = "reminder", "each"


class Submission(Message, frozen=True):
    KIND, SENDERS, ADDRESS, MAX_BYTES = "submit", ("operator", "cloudlet"), "{sender}", 5 * MIB
    IDEMPOTENT, ROUTE = True, "one"

    transactions: Annotated[tuple[Transaction, ...], Meta(max_length=MAX_TRANSACTIONS)]


class Heartbeat(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "heartbeat", ("cloudlet",), "{sender}"
    LIFETIME_S, IDEMPOTENT = HEARTBEAT_LIFETIME_S, True

    height: Natural
    head: Digest


class BlocksRequest(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "blocks-request", ("cloudlet", "operator"), "{m.cloudlet}/{sender}"

    cloudlet: Id
    after: Natural


class BlocksReply(Message, frozen=True):
    KIND, SENDERS, READERS = "blocks", ("cloudlet",), ("cloudlet", "operator")
    ADDRESS, MAX_BYTES, ROUTE = "{m.to}/{sender}", 8 * MIB, "back"
    IDEMPOTENT = PROVES_ITSELF = True

    to: Id
    blocks: Annotated[tuple[FinalBlock, ...], Meta(max_length=MAX_BLOCKS_PER_REPLY)]
    heartbeats: Heartbeats


class Notice(Message, frozen=True):
    """A hint for agents: the last block that changed what they follow. Nothing rests on it."""

    KIND, SENDERS, ADDRESS = "notice", ("cloudlet",), "{sender}"
    READERS = ("vehicle", "station", "cloudlet")
    LIFETIME_S, RETAINED, IDEMPOTENT = None, True, True

    height: Natural
    # Set in the cloudlet's last will, which its broker publishes when their connection breaks.
    is_gone: bool = False


class SyncRequest(Message, frozen=True):
    KIND, SENDERS, ADDRESS = "sync-request", ("vehicle", "station"), "{m.cloudlet}/{sender}"

    cloudlet: Id
    after: Natural
    # Those that the agent holds, and need not be sent.
    models: Annotated[tuple[Digest, ...], Meta(max_length=2)]
    wants_heartbeats: bool


class SyncReply(Message, frozen=True):
    """The way to the head, and whatever has changed on that way."""

    KIND, SENDERS, READERS = "sync", ("cloudlet",), ("vehicle", "station")
    ADDRESS, MAX_BYTES, ROUTE = "{m.to}/{sender}", 8 * MIB, "back"
    IDEMPOTENT = PROVES_ITSELF = True

    to: Id
    checkpoints: tuple[Checkpoint, ...]
    committee: Committee | None
    zones: tuple[Zone, ...]
    progress: Progress | None
    model: bytes | None
    heartbeats: Heartbeats


class Application(Message, frozen=True):
    """A guest's request for a certificate, and with `enrolment`, to become a member first."""

    # One topic for all, or a guest could fill a broker with retained messages.
    KIND, SENDERS, ADDRESS, MAX_BYTES = "application", ("guest",), "guest", 4 * KIB
    LIFETIME_S = None
    IDEMPOTENT = PROVES_ITSELF = True

    reply_to: Nonce
    member: Id
    enrolment: Transaction | None
    tls_key: TlsKey
    # With the member's own key.
    signature: Signature

    @staticmethod
    def covered(federation_id: str, tls_key: bytes) -> bytes:
        return digest_of("cloudletchain application", federation_id, tls_key)


class Admission(Message, frozen=True):
    KIND, SENDERS, READERS = "admission", ("cloudlet",), ("guest",)
    ADDRESS, MAX_BYTES = "{m.reply_to}", 8 * MIB
    IDEMPOTENT = PROVES_ITSELF = True

    reply_to: Nonce
    refusal: Name | None = None
    genesis: bytes = b""
    proof: Proof | None = None
    chain: CertificateChain = ()


class CertificateRequest(Message, frozen=True):
    KIND, SENDERS = "certificate-request", ("vehicle", "station", "cloudlet")
    ADDRESS = "{m.cloudlet}/{sender}"

    cloudlet: Id
    tls_key: TlsKey


class Certificate(Message, frozen=True):
    KIND, SENDERS, READERS = "certificate", ("cloudlet",), ("vehicle", "station", "cloudlet")
    ADDRESS, MAX_BYTES, ROUTE = "{m.to}/{sender}", 4 * KIB, "back"

    to: Id
    chain: CertificateChain


def confirmations(
    federation: Federation, head: Header, heartbeats: Iterable[bytes], now: float
) -> dict[str, float]:
    """The validators that have lately said that they know of no block after `head`, and when."""
    said_at: dict[str, float] = {}
    for payload in heartbeats:
        with suppress(BadMessageError):
            signed = wire.verify(federation, Heartbeat, payload)
            agrees = signed.message.height < head.height or signed.message.head == head.hash
            is_fresh = -wire.CLOCK_SKEW_S <= now - signed.sent_at <= HEARTBEAT_LIFETIME_S
            if agrees and is_fresh and signed.sender in federation.roster.validators:
                said_at[signed.sender] = signed.sent_at
    return said_at


def confirmed_at(
    federation: Federation, head: Header, heartbeats: Iterable[bytes], now: float
) -> float | None:
    """When a whole quorum last did, if it has."""
    times = sorted(confirmations(federation, head, heartbeats, now).values(), reverse=True)
    quorum = federation.roster.quorum
    return times[quorum - 1] if len(times) >= quorum else None
