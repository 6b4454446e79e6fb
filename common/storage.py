"""A member's SQLite file. A commit is on disk before any message that depends on it is sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from common.database import naming_errors, open_database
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


class DiskError(Exception):
    """Ends the daemon, unlike an InputError, which ends only the request that met it."""


class Storage:
    def __init__(self, db: Database, path: Path) -> None:
        self._db = db
        self._path = path
        self._failure: DiskError | None = None

    def load(self) -> list[Write]:
        rows = self._db.execute("SELECT collection, key, value FROM records ORDER BY rowid")
        return [Write(*row) for row in rows]

    @contextmanager
    def failing_for_good(self) -> Iterator[None]:
        """After one write has failed, all do: the core has run ahead of what is stored."""
        if self._failure is None:
            try:
                yield
            except InputError as error:
                self._failure = DiskError(error)
        if self._failure is not None:
            raise self._failure

    def commit(self, writes: Sequence[Write]) -> None:
        if not writes:
            return
        with naming_errors(self._path, "cannot be written: "), self._db.atomic():
            self._db.conn.executemany(
                "DELETE FROM records WHERE collection = ? AND key = ?",
                [(write.table, write.key) for write in writes if write.value is None],
            )
            self._db.conn.executemany(
                "INSERT INTO records VALUES (?, ?, ?) "
                "ON CONFLICT (collection, key) DO UPDATE SET value = excluded.value",
                [write for write in writes if write.value is not None],
            )


@contextmanager
def open_storage(path: Path, federation_id: str, member_id: str) -> Iterator[Storage]:
    """Open or create the file, private to its user and to this process."""
    with open_database(path, migrations, FORMAT_VERSION) as db:
        with naming_errors(path):
            stored = db.execute("SELECT federation, member FROM owner").fetchone()
            if stored is None:
                db.table("owner").insert({"federation": federation_id, "member": member_id})
            elif tuple(stored) != (federation_id, member_id):
                owner = f"{stored[1]} in federation {stored[0][:16]}"
                raise InputError(f"{path}: this is the state of {owner}")
        try:
            yield Storage(db, path)
        except* DiskError as errors:
            raise InputError(first_of(errors)) from None
