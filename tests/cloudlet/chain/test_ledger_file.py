"""`ledger verify`, `show`, `prove`, `check` and `backup`, on real SQLite files."""

import json
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import cache

import pytest

from cloudlet.chain.inspection import back_up, verify
from cloudlet.chain.store import open_ledger, read_ledger
from common.errors import InputError
from common.ledger.transactions import Revoke
from common.members import is_signed_by
from tests.support.federation import small_founding
from tests.support.ledger import Ledger
from tests.support.processes import cli, cli_json, refusal

TABLES = ("blocks", "transactions", "signatures")


@pytest.fixture(scope="module")
def written(founding):
    ledger = Ledger(founding)
    ledger.add(ledger.token("van-1")(), Revoke("station-1"), Revoke("vehicle-01"))
    ledger.join("edge")
    ledger.learn(0, 0.1)
    return ledger


@pytest.fixture
def path(written, tmp_path):
    with open_ledger(tmp_path / "ledger.sqlite", written.founding.genesis) as store:
        store.extend(written.blocks[1:])
    return tmp_path / "ledger.sqlite"


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement, values)


def changes_of(value):
    """Every byte of it, changed in turn. Of the two long annexes, a spread."""
    if isinstance(value, int):
        yield from (value ^ 1 << 8 * at for at in range(7))
        return
    raw = value.encode() if isinstance(value, str) else value
    for at in range(0, len(raw), 1 if len(raw) < 500 else 41):
        changed = raw[:at] + bytes([raw[at] ^ 1 << at % 7]) + raw[at + 1 :]
        yield changed.decode() if isinstance(value, str) else changed
    yield value + value[:1] if value else b"\0"


@pytest.mark.parametrize("table", TABLES)
def test_changing_any_stored_byte_fails_at_that_block(path, written, table, monkeypatch):
    # Some thousands of runs check the same signatures.
    monkeypatch.setattr("common.members.is_signed_by", cache(is_signed_by))
    tried = 0
    with open_ledger(path, written.founding.genesis) as store:
        db = store.db.conn
        columns = [each.name for each in store.db[table].columns]
        for row_id, *row in db.execute(f"SELECT rowid, * FROM {table}").fetchall():
            for column, value in zip(columns, row, strict=True):
                for changed in changes_of(value):
                    db.execute("BEGIN")
                    db.execute(
                        f"UPDATE OR REPLACE {table} SET {column} = ? WHERE rowid = ?",
                        (changed, row_id),
                    )
                    verdict = verify(store)
                    db.rollback()
                    assert not verdict.valid, (row[0], column, changed)
                    assert verdict.first_bad_block == row[0] or column == "height"
                    tried += 1
        assert verify(store).valid
    assert tried > 1000


@pytest.mark.parametrize(
    ("statement", "bad"),
    [
        ("DELETE FROM blocks WHERE height = 3", 3),
        ("DELETE FROM blocks WHERE height = 6", 6),
        ("DELETE FROM transactions WHERE height = 1 AND position = 2", 1),
        ("DELETE FROM signatures WHERE height = 2 AND cloudlet = 'cloudlet-1'", 2),
        ("INSERT INTO signatures VALUES (1, 'cloudlet-4', zeroblob(64))", 1),
        ("INSERT INTO signatures VALUES (0, 'cloudlet-4', zeroblob(64))", 0),
        ("INSERT INTO transactions VALUES (-1, 0, x'00', x'', x'')", 7),
        ("UPDATE transactions SET body = CAST(body AS TEXT) WHERE height = 4", 4),
        ("UPDATE blocks SET nonce = NULL WHERE height = 5", 5),
    ],
)
def test_the_command_names_the_first_bad_block(path, statement, bad):
    execute(path, statement)
    result = cli("ledger", "verify", path, "--json")
    verdict = json.loads(result.stdout)
    assert (result.returncode, verdict["valid"], verdict["first_bad_block"]) == (1, False, bad)
    assert verdict["height"] == (bad - 1 if bad else None)
    assert f"block {bad}:" in result.stderr


def test_a_sound_ledger_verifies_shows_and_is_left_untouched(path, written):
    before, head = path.read_bytes(), written.chain.head.header.hash.hex()
    verdict = cli_json("ledger", "verify", path, "--federation", written.federation.id.upper())
    assert (verdict["valid"], verdict["height"], verdict["head"]) == (True, 6, head)
    assert cli("ledger", "verify", path, "--federation", "0" * 64).returncode == 1
    shown = cli_json("ledger", "show", path)["blocks"]
    assert [each["type"] for block in shown for each in block["transactions"]] == [
        *("found", "enrol", "revoke", "revoke", "enrol", "register"),
        *("open-round", "commit-cohort", "publish-model"),
    ]
    assert "round 0, 5 uploads" in cli("ledger", "show", path, "--height", 5).stdout
    assert "ends at block 6" in refusal("ledger", "show", path, "--height", 7)
    assert path.read_bytes() == before


def test_a_proof_checks_with_the_federations_id_alone(path, written, tmp_path):
    model = written.chain.head.block.transactions[0]
    proof, check = (
        tmp_path / "proof.json",
        ("ledger", "check", tmp_path / "proof.json", "--federation"),
    )
    for name, height, summary in [("station-1", 1, "station-1"), (model.id[:16], 6, "round 0")]:
        proof.write_text(cli("ledger", "prove", path, name).stdout)
        checked = cli_json(*check, written.federation.id)
        assert checked["height"] == height
        assert checked["transaction"]["summary"].startswith(summary)
    assert cli(*check, "0" * 64).returncode == 1
    evidence = json.loads(proof.read_text())
    evidence["proof"]["inclusion"][0] = "AAAA"
    proof.write_text(json.dumps(evidence))
    assert "not in block 6" in cli(*check, written.federation.id).stderr
    assert "no transaction or member" in refusal("ledger", "prove", path, "van-2")


def test_what_is_not_a_ledger_gets_one_message(path, tmp_path):
    (tmp_path / "notes").write_text("not a database " * 20)
    execute(tmp_path / "other", "CREATE TABLE t (x)")
    execute(shutil.copy(path, tmp_path / "newer"), "PRAGMA user_version = 2")
    causes = {
        "absent": "No such file",
        "notes": "not a database",
        "other": "not a ledger",
        "newer": "newer",
    }
    for name, cause in causes.items():
        assert cause in refusal("ledger", "verify", tmp_path / name)
    assert not (tmp_path / "absent").exists()
    with (
        pytest.raises(InputError, match="another federation"),
        open_ledger(path, small_founding().genesis),
    ):
        pass


def test_a_backup_taken_while_blocks_are_written_is_whole(founding, tmp_path):
    ledger, path, started = Ledger(founding), tmp_path / "ledger.sqlite", threading.Event()

    def keep_writing():
        with open_ledger(path, founding.genesis) as store:
            for number in range(150):
                ledger.add(Revoke(f"van-{number}"))
                store.extend(ledger.blocks[-1:])
                started.set()

    (writer := threading.Thread(target=keep_writing)).start()
    started.wait()
    heights = [back_up(path, tmp_path / f"copy-{number}").height for number in range(3)]
    writer.join()
    assert 1 <= heights[0] <= heights[1] <= heights[2]
    with read_ledger(tmp_path / "copy-2") as copy:
        assert list(copy) == ledger.blocks[: heights[2] + 1]


def test_a_backup_overwrites_nothing_and_is_not_made_of_a_bad_ledger(path, tmp_path):
    assert cli_json("ledger", "backup", path, tmp_path / "copy")["height"] == 6
    assert "never overwritten" in refusal("ledger", "backup", path, tmp_path / "copy")
    execute(path, "UPDATE blocks SET turn = 1 WHERE height = 2")
    assert "block 2" in refusal("ledger", "backup", path, tmp_path / "bad")
    assert not (tmp_path / "bad").exists()
