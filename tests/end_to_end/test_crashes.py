"""The short form of `python -m tests.crashes`, with no torch."""

from common.state import Write
from common.storage import open_storage
from tests.crashes.plan import PHASES, VICTIMS
from tests.crashes.remains import examine_the_dead
from tests.crashes.trial import run_trial

KILLS = 40


def test_sigkill_corrupts_no_database_and_spends_no_budget_or_visit_twice():
    summary = run_trial(KILLS, seed=1, uses_torch=False)
    assert summary.kills.total() == KILLS
    assert {victim for victim, _ in summary.kills} == {*VICTIMS}
    assert {phase for _, phase in summary.kills} == {*PHASES}
    assert summary.uploads == summary.updates == summary.rounds
    assert summary.windows_exhausted


def test_a_torn_file_is_found(tmp_path):
    with open_storage(path := tmp_path / "state.sqlite", "federation", "van-0") as storage:
        storage.commit([Write("visits", str(number), bytes(1000)) for number in range(100)])
    assert examine_the_dead(tmp_path)[0] == []
    path.write_bytes(path.read_bytes()[:-4096] + bytes(4096))
    assert examine_the_dead(tmp_path)[0]
