"""What a daemon has on disk, read without its help."""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import msgspec


class Records:
    def __init__(self, connection):
        self._tables = defaultdict(list)
        # A kill at the first start may come before the table is made.
        if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'records'").fetchone():
            for table, value in connection.execute("SELECT collection, value FROM records"):
                self._tables[table].append(value)

    def of(self, table, record_type):
        return [msgspec.msgpack.decode(each, type=record_type) for each in self._tables[table]]


def records_of_the_living(folder):
    address = f"{(folder / 'state.sqlite').as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True, timeout=120)) as connection:
        return Records(connection)


def _damage(path):
    try:
        with closing(sqlite3.connect(path)) as connection:
            findings = [each for (each,) in connection.execute("PRAGMA integrity_check")]
    except sqlite3.DatabaseError as error:
        findings = [error]
    return [f"{path.name}: {each}" for each in findings if each != "ok"]


def examine_the_dead(folder):
    """The damage in its files, and if there is none, its records.

    From a copy, so that it is the daemon that recovers the real ones.
    """
    with tempfile.TemporaryDirectory() as copy:
        for path in folder.glob("*.sqlite*"):
            shutil.copy(path, copy)
        if damage := [each for path in Path(copy).glob("*.sqlite") for each in _damage(path)]:
            return damage, None
        with closing(sqlite3.connect(Path(copy, "state.sqlite"))) as connection:
            return [], Records(connection)
