"""The ledger's SQLite file. It holds nothing private, and nothing that a hash does not cover."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database, Migrations

from cloudlet.chain.chain import BadBlockError
from common.database import naming_errors, open_database, require_format
from common.errors import InputError
from common.ledger.blocks import FinalBlock, Genesis, Header

FORMAT_VERSION = 1
migrations = Migrations("ledger")

_TABLES = ("blocks", "transactions", "signatures")
_HEADER = Header.__struct_fields__


@migrations()
def create_blocks(db: Database) -> None:
    db.execute(
        "CREATE TABLE blocks (height INTEGER PRIMARY KEY, previous BLOB, time_ms INTEGER, "
        "turn INTEGER, miner TEXT, root BLOB, size INTEGER, roster BLOB, next_roster BLOB, "
        "state BLOB, nonce INTEGER, hash BLOB, commit_turn INTEGER)"
    )
    db.execute(
        "CREATE TABLE transactions (height INTEGER, position INTEGER, body BLOB, signature BLOB, "
        "annex BLOB, PRIMARY KEY (height, position))"
    )
    db.execute(
        "CREATE TABLE signatures (height INTEGER, cloudlet TEXT, signature BLOB, "
        "PRIMARY KEY (height, cloudlet))"
    )
    db.execute("PRAGMA user_version = 1")


class LedgerStore(Sequence[FinalBlock]):
    """Blocks by height. Reading one that is missing or mangled raises BadBlockError."""

    def __init__(self, db: Database, path: Path) -> None:
        self.db = db
        self.path = path

    def __len__(self) -> int:
        """By the highest row of any table, so that a gap or a stray row shows as a bad block."""
        highest = (
            "SELECT height FROM {} WHERE typeof(height) = 'integer' ORDER BY height DESC LIMIT 1"
        )
        tops = (top for table in _TABLES for (top,) in self._rows(highest.format(table)))
        return 1 + max(-1, min(max(tops, default=-1), 2**53))

    def __getitem__(self, height: Any) -> Any:
        try:
            return self._read(height)
        except (ValueError, sqlite3.DatabaseError) as error:
            raise BadBlockError(height, f"it cannot be read: {error}") from None

    def __iter__(self) -> Iterator[FinalBlock]:
        return (self[height] for height in range(len(self)))

    def _rows(self, query: str, *values: object) -> list[Any]:
        return list(self.db.conn.execute(query, values))

    def _read(self, height: int) -> FinalBlock:
        columns = ", ".join(_HEADER)
        rows = self._rows(
            f"SELECT hash, commit_turn, {columns} FROM blocks WHERE height = ?", height
        )
        if not rows:
            raise BadBlockError(height, "it is missing")
        stored_hash, commit_turn, *header = rows[0]
        transactions = self._rows(
            "SELECT position, body, signature, annex FROM transactions WHERE height = ? "
            "ORDER BY position",
            height,
        )
        if [row[0] for row in transactions] != list(range(len(transactions))):
            raise BadBlockError(height, "its transactions are misnumbered")
        signatures = self._rows(
            "SELECT cloudlet, signature FROM signatures WHERE height = ?", height
        )
        block = (dict(zip(_HEADER, header, strict=True)), [row[1:] for row in transactions])
        commit = {"turn": commit_turn, "signatures": dict(signatures)}
        final = msgspec.convert((block, commit), FinalBlock, builtin_types=[bytes])
        if final.header.hash != stored_hash:
            raise BadBlockError(height, "its header does not match its hash")
        return final

    def require_nothing_else(self) -> None:
        """No row hides outside the chain, and SQLite's own pages are sound."""
        head = len(self) - 1
        outside = "typeof(height) != 'integer' OR height < 0"
        try:
            if any(self._rows(f"SELECT 1 FROM {table} WHERE {outside}") for table in _TABLES):
                raise BadBlockError(head + 1, "the file has rows that belong to no block")
            ((finding,),) = self._rows("PRAGMA integrity_check(1)")
        except sqlite3.DatabaseError as error:
            finding = error
        if finding != "ok":
            raise BadBlockError(head + 1, f"the file is damaged: {finding}")

    def genesis(self) -> Genesis:
        first = self[0]
        try:
            (transaction,) = first.block.transactions
            genesis = Genesis(transaction.body)
        except ValueError:
            raise BadBlockError(0, "it does not hold a federation") from None
        if genesis.final != first:
            raise BadBlockError(0, "it does not match the federation that it holds")
        return genesis

    def extend(self, finals: Sequence[FinalBlock]) -> None:
        with naming_errors(self.path, "cannot be written: "), self.db.atomic():
            for final in finals:
                self._insert(final)

    def _insert(self, final: FinalBlock) -> None:
        header, height = final.header, final.header.height
        row = (*msgspec.structs.astuple(header), header.hash, final.commit.turn)
        self.db.conn.execute(f"INSERT INTO blocks VALUES ({', '.join('?' * len(row))})", row)
        self.db.conn.executemany(
            "INSERT INTO transactions VALUES (?, ?, ?, ?, ?)",
            (
                (height, position, each.body, each.signature, each.annex)
                for position, each in enumerate(final.block.transactions)
            ),
        )
        self.db.conn.executemany(
            "INSERT INTO signatures VALUES (?, ?, ?)",
            ((height, *signed) for signed in final.commit.signatures.items()),
        )


@contextmanager
def open_ledger(path: Path, genesis: Genesis) -> Iterator[LedgerStore]:
    """Open or create the file, for writing by this process alone."""
    with open_database(path, migrations, FORMAT_VERSION) as db:
        store = LedgerStore(db, path)
        try:
            with naming_errors(path):
                if not store:
                    store.extend([genesis.final])
            if store.genesis().header != genesis.header:
                raise InputError(f"{path}: this is the ledger of another federation")
            yield store
        except* BadBlockError as errors:
            cause = errors.exceptions[0]
            raise InputError(
                f"{path}: {cause}; move the file away, and it is fetched again"
            ) from None


@contextmanager
def read_ledger(path: Path) -> Iterator[LedgerStore]:
    """One moment's view of the file, which a running cloudlet may go on writing."""
    with naming_errors(path):
        # SQLite would only say that it is unable to open it.
        path.open("rb").close()
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as reader:
            db = Database(reader)
            reader.execute("BEGIN")
            require_format(db, path, FORMAT_VERSION)
            if "blocks" not in db.table_names():
                raise InputError(f"{path}: this is not a ledger")
            yield LedgerStore(db, path)
