"""Opening a SQLite file for writing: private, locked, migrated, and durable at every commit."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from common.errors import InputError


@contextmanager
def naming_errors(path: Path, failing: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {failing}{error.strerror}") from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: {failing}{error}") from None


def require_format(db: Database, path: Path, newest: int) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > newest:
        raise InputError(f"{path}: format {version} is newer than this release; upgrade it")


@contextmanager
def open_database(path: Path, migrations: Migrations, format_version: int) -> Iterator[Database]:
    with ExitStack() as stack:
        with naming_errors(path):
            # Two daemons on one file would each spend the same visits, or cast the same vote.
            lock = os.open(path.with_name(f"{path.name}.lock"), os.O_CREAT | os.O_RDWR, 0o600)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{path}: another daemon or command is using it") from None
            path.touch(mode=0o600)
            # A daemon commits from a second thread too, though never from two at once.
            db = Database(sqlite3.connect(path, check_same_thread=False))
            stack.callback(db.close)
            require_format(db, path, format_version)
            db.enable_wal()
            # Under WAL's usual setting a power cut can undo a commit, and so unspend a visit.
            db.execute("PRAGMA synchronous = FULL")
            migrations.apply(db)
        yield db
