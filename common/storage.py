"""A member's SQLite file. A commit is on disk before any message that depends on it is sent."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from common.errors import InputError, first_of
from common.state import Write

FORMAT_VERSION = 1
migrations = Migrations("state")


@migrations()
def create_records(db: Database) -> None:
    db.execute("CREATE TABLE owner (federation TEXT NOT NULL, member TEXT NOT NULL)")
    db.execute(
        "CREATE TABLE records (collection TEXT NOT NULL, "
        "key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (collection, key))"
    )
    db.execute("PRAGMA user_version = 1")


class Storage:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._failure: sqlite3.Error | None = None

    def load(self) -> list[Write]:
        rows = self._db.execute("SELECT collection, key, value FROM records ORDER BY rowid")
        return [Write(*row) for row in rows]

    def commit(self, writes: Sequence[Write]) -> None:
        """After one failure every commit fails: the core has run ahead of what is stored."""
        if self._failure is not None:
            raise self._failure
        try:
            if writes:
                self._apply(writes)
        except sqlite3.Error as error:
            self._failure = error
            raise

    def _apply(self, writes: Sequence[Write]) -> None:
        with self._db.atomic():
            self._db.conn.executemany(
                "DELETE FROM records WHERE collection = ? AND key = ?",
                [(write.table, write.key) for write in writes if write.value is None],
            )
            self._db.conn.executemany(
                "INSERT INTO records VALUES (?, ?, ?) "
                "ON CONFLICT (collection, key) DO UPDATE SET value = excluded.value",
                [write for write in writes if write.value is not None],
            )


def _prepare(db: Database, path: Path, owner: tuple[str, str]) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format {version} is newer than this release; upgrade it")
    db.enable_wal()
    # Under WAL's usual setting a power cut can undo a commit, and so unspend a visit or a vote.
    db.execute("PRAGMA synchronous = FULL")
    migrations.apply(db)
    stored = db.execute("SELECT federation, member FROM owner").fetchone()
    if stored is None:
        db.table("owner").insert({"federation": owner[0], "member": owner[1]})
    elif tuple(stored) != owner:
        raise InputError(f"{path}: this is the state of {stored[1]} in federation {stored[0][:16]}")


@contextmanager
def open_storage(path: Path, federation_id: str, member_id: str) -> Iterator[Storage]:
    """Open or create the file, private to its user and to this process."""
    with ExitStack() as stack:
        try:
            # Two daemons on one file would each spend the same visits.
            lock = os.open(path.with_name(f"{path.name}.lock"), os.O_CREAT | os.O_RDWR, 0o600)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.touch(mode=0o600)
            db = Database(path)
            stack.callback(db.close)
            _prepare(db, path, (federation_id, member_id))
        except BlockingIOError:
            raise InputError(f"{path}: another daemon is using it") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: {error}") from None
        try:
            yield Storage(db)
        except* sqlite3.OperationalError as errors:
            raise InputError(f"{path}: cannot be written: {first_of(errors)}") from None
