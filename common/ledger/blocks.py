"""Blocks, who may mine them, and the signatures that make them final.

Tendermint's rounds are called *turns* here, since a round is a week of learning.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from common.digests import DIGEST_BYTES, Digest, digest_of
from common.federation import MAX_CLOUDLETS, Federation, Roster
from common.ledger import merkle
from common.ledger.transactions import RefusedError, Signature, Transaction
from common.members import Id
from common.model import privacy
from common.site import Record

MAX_TRANSACTIONS = 2000
# Of a block's transactions together.
MAX_BLOCK_BYTES = 4 * 1024 * 1024

Natural = Annotated[int, Meta(ge=0, lt=2**53)]
Phase = Literal["prevote", "precommit"]
Signatures = Annotated[dict[Id, Signature], Meta(max_length=MAX_CLOUDLETS)]


class Header(Record, frozen=True):
    height: Natural
    previous: Digest
    time_ms: Annotated[int, Meta(ge=0, le=10**14)]
    turn: Natural
    miner: Id
    # The Merkle root of its transactions, and their number.
    root: Digest
    size: Natural
    # The digests of the rosters that sign this block and the next.
    roster: Digest
    next_roster: Digest
    # The digest of the federation after this block.
    state: Digest
    nonce: Natural = 0

    @property
    def hash(self) -> bytes:
        return digest_of("cloudletchain block", *msgspec.structs.astuple(self))

    @property
    def time(self) -> float:
        return self.time_ms / 1000

    def shows_work(self, bits: int) -> bool:
        return int.from_bytes(self.hash) >> (8 * DIGEST_BYTES - bits) == 0


class Block(Record, frozen=True, array_like=True):
    header: Header
    transactions: Annotated[tuple[Transaction, ...], Meta(max_length=MAX_TRANSACTIONS)]


class Commit(Record, frozen=True):
    """Precommits for one block, all from one turn."""

    turn: Natural
    signatures: Signatures


class FinalBlock(Record, frozen=True, array_like=True):
    block: Block
    commit: Commit

    @property
    def header(self) -> Header:
        return self.block.header


def tree_of(transactions: Iterable[Transaction]) -> merkle.Tree:
    return merkle.Tree([transaction.leaf for transaction in transactions])


def miner_order(federation_id: str, height: int, roster: Roster) -> list[str]:
    """Who mines in turn 0, 1 and so on. No block's content enters it, so no miner can steer it."""
    return sorted(roster.validators, key=lambda each: digest_of(federation_id, height, each))


def vote_covered(
    federation_id: str, height: int, turn: int, phase: Phase, block_hash: bytes | None
) -> bytes:
    return digest_of("cloudletchain vote", federation_id, height, turn, phase, block_hash)


def require_final(federation_id: str, roster: Roster, header: Header, commit: Commit) -> None:
    """Every signature is checked, not only a quorum's worth."""
    # Otherwise a quorum of an old, small roster could pass for a quorum of today's.
    if header.roster != roster.digest:
        raise RefusedError("it names other cloudlets than those of the ledger")
    if len(commit.signatures) < roster.quorum:
        raise RefusedError(f"{len(commit.signatures)} signed it, and it takes {roster.quorum}")
    covered = vote_covered(federation_id, header.height, commit.turn, "precommit", header.hash)
    for cloudlet, signature in commit.signatures.items():
        if cloudlet not in roster.validators:
            raise RefusedError("it is signed by a stranger")
        if not roster.validators[cloudlet].has_signed(covered, signature):
            raise RefusedError(f"the signature of {cloudlet} is wrong")


class Genesis:
    """Block 0, whose one transaction is the federation as founded. Raises ValueError."""

    def __init__(self, body: bytes) -> None:
        founded, transactions = msgspec.msgpack.decode(body, type=Federation), (Transaction(body),)
        faults = founded.committee.faults
        privacy.require_round_headroom(founded.schema, founded.terms, committee_faults=faults)
        if not set(founded.committee.members) <= founded.roster.validators.keys():
            raise ValueError("the committee names a member that is not a cloudlet")
        self.body = body
        self.header = Header(
            height=0,
            previous=bytes(DIGEST_BYTES),
            time_ms=0,
            turn=0,
            miner=founded.operator.id,
            root=tree_of(transactions).root,
            size=1,
            roster=founded.roster.digest,
            next_roster=founded.roster.digest,
            state=founded.digest,
        )
        self.final = FinalBlock(Block(self.header, transactions), Commit(0, {}))
        self.federation = replace(founded, id=self.header.hash.hex())
