import sqlite3
from contextlib import closing

import pytest

from common.errors import InputError
from common.state import State, Write
from common.storage import DiskError, open_storage


def test_records_come_back_in_order_and_the_file_is_private(tmp_path):
    path = tmp_path / "state.sqlite"
    with open_storage(path, "f", "m") as storage:
        table = (state := State(storage.load())).table("numbers", int)
        table.update(c=1, a=2, b=3)
        storage.commit(state.take_writes())
        table["c"] = 0
        del table["a"]
        storage.commit(state.take_writes())
        assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {0o600}
    with open_storage(path, "f", "m") as storage:
        assert list(State(storage.load()).table("numbers", int).items()) == [("c", 0), ("b", 3)]


def test_after_a_failed_commit_nothing_passes_for_stored(tmp_path):
    with open_storage(tmp_path / "state.sqlite", "f", "m") as storage:
        for writes in ([Write("numbers", None, b"1")], []):
            with pytest.raises(DiskError, match="cannot be written"), storage.failing_for_good():
                storage.commit(writes)


def reopen(path, federation="f", member="m"):
    with open_storage(path, federation, member):
        pass


def test_a_file_serves_one_daemon_of_one_member(tmp_path):
    path = tmp_path / "state.sqlite"
    with open_storage(path, "f", "m"), pytest.raises(InputError, match="another daemon"):
        reopen(path)
    for stranger in ({"federation": "g"}, {"member": "n"}):
        with pytest.raises(InputError, match="state of m in federation f"):
            reopen(path, **stranger)


def test_a_newer_format_or_another_file_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new")) as db:
        db.execute("PRAGMA user_version = 2")
    (tmp_path / "notes").write_text("not a database " * 20)
    for name, cause in [("new", "format 2 is newer"), ("notes", "not a database")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            reopen(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
