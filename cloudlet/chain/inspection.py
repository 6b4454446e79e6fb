"""Reading a ledger file with no cloudlet running: verifying it, proving from it, copying it."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

from cloudlet.chain.chain import BadBlockError, Chain
from cloudlet.chain.store import LedgerStore, read_ledger
from common.database import naming_errors
from common.errors import InputError
from common.ledger.proofs import Proof
from common.ledger.transactions import Enrol, Revoke, Transaction
from common.site import Record

MIN_ID_DIGITS = 8


class Verdict(Record, frozen=True):
    valid: bool
    # Of the last good block. None if not even the first is good.
    height: int | None
    head: str | None
    federation: str | None
    first_bad_block: int | None = None
    cause: str | None = None


class Evidence(Record, frozen=True):
    """A proof with the genesis block, so that checking it takes only the federation's id."""

    format: Literal[1]
    genesis: bytes
    proof: Proof


def verify(store: LedgerStore, federation_id: str | None = None) -> Verdict:
    """Every hash, signature and rule, from genesis on."""
    chain = bad = cause = None
    try:
        genesis = store.genesis()
        if federation_id not in (None, genesis.federation.id):
            raise BadBlockError(0, "it is the genesis block of another federation")
        chain = Chain(genesis, [genesis.final])
        for height in range(1, len(store)):
            chain.append(store[height])
            chain.take_unsaved()
        store.require_nothing_else()
    except BadBlockError as error:
        bad, cause = error.height, str(error)
    if chain is None:
        return Verdict(False, None, None, None, bad, cause)
    head = chain.head.header.hash.hex()
    return Verdict(cause is None, chain.height, head, chain.federation.id, bad, cause)


def _is_named(transaction: Transaction, name: str) -> bool:
    match transaction.action():
        case Enrol(member=member) if member.id == name:
            return True
        case Revoke(member=revoked) if revoked == name:
            return True
    return len(name) >= MIN_ID_DIGITS and transaction.id.startswith(name)


def prove(store: LedgerStore, name: str) -> Evidence:
    """The latest transaction whose id starts with `name`, or that enrols or revokes it."""
    chain = Chain(store.genesis(), store, is_suspect=True)
    for height in range(chain.height, 0, -1):
        for position, transaction in reversed(list(enumerate(store[height].block.transactions))):
            if _is_named(transaction, name):
                return Evidence(1, chain.genesis.body, chain.prove(height, position))
    raise InputError(f"{store.path}: no transaction or member is named {name!r}")


def back_up(source: Path, target: Path) -> Verdict:
    """`target` appears only once a whole copy has verified."""
    if target.exists():
        raise InputError(f"{target}: it exists; a backup is never overwritten")
    with naming_errors(target), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        with (
            read_ledger(source) as store,
            naming_errors(target),
            closing(sqlite3.connect(draft)) as copy,
        ):
            store.db.conn.backup(copy)
            # One file, which also opens where nothing can be written.
            copy.execute("PRAGMA journal_mode = DELETE")
        with read_ledger(draft) as copied:
            verdict = verify(copied)
        if not verdict.valid:
            raise InputError(f"{source}: {verdict.cause}; no backup was made")
        draft.rename(target)
    return verdict
