"""The fault simulator: its invariants hold, its faults occur, and it can fail."""

import os
import subprocess
import sys

import pytest

from common import wire
from common.messages import MAX_UPLOADS_PER_FETCH, Upload, UploadsReply, UploadsRequest
from tests.simulator import forgery, mutations, node
from tests.simulator.scripted import Scripted
from tests.simulator.summary import Summary
from tests.simulator.world import run_seed
from tests.support import REPOSITORY
from tests.support.federation import signed
from tests.support.ledger import Ledger

# In 1099 a ledger is restored after a crash in mid-write. The last two have clocks ticks apart.
SEEDS = (*range(297), 1099, 7473, 8183)
FLAWS = (*forgery.BAD_ANYWHERE, *forgery.BAD_COHORTS, forgery.BAD_MODEL)
EXPECTED = {
    "seeds": (
        "of 4 cloudlets",
        "of 7 cloudlets",
        "of 10 cloudlets",
        "with clock skew",
        "with t = 2",
        "with a round about to expire",
    ),
    "packets": ("lost", "duplicated", "delayed", "reordered", "cut off"),
    "partitions": ("one-way", "two-way", "around the first to decide"),
    "restarts": node.CRASHES,
    "lies": (
        *("two proposals", "two cohorts", "two prevotes", "two precommits"),
        *("rival to a locked block", "old block proposed again", "needless turn"),
        *("withheld proposal", "withheld votes", "wrong shares", "false claim of a final block"),
        *(f"block with {flaw}" for flaw in FLAWS),
    ),
    "blocks": ("past turn 0", "proposed again", "changing validators"),
    "cohorts": ("opened",),
    "uploads": ("acknowledged by a quorum",),
}


def test_every_invariant_holds_through_every_kind_of_fault():
    summary = Summary(map(run_seed, SEEDS))
    assert summary.violations == {}
    expected = {(group, name) for group, names in EXPECTED.items() for name in names}
    assert expected - (+summary.counts).keys() == set()
    assert summary.counts["cohorts", "giving a model"] > 0.8 * len(SEEDS)


@pytest.mark.parametrize(
    ("mutation", "violation"),
    [
        (mutations.without_locking, "fork"),
        (mutations.opening_what_it_holds, "two cohorts"),
        (mutations.ignoring_acknowledgements, "lost upload"),
        (mutations.trusting_the_miner, "bad block"),
        (mutations.forgetting_votes, "double vote"),
        (mutations.without_reminders, "no progress"),
        (mutations.never_sleeping, "no quiet"),
    ],
)
def test_the_same_seeds_find_what_a_broken_rule_lets_happen(mutation, violation):
    with mutation():
        assert any(violation in run_seed(seed).violations for seed in SEEDS)


def simulate(*options, hash_seed=0):
    command = [sys.executable, "-m", "tests.simulator", *map(str, options)]
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_seed_sends_the_same_bytes_in_another_process(jobs):
    result = simulate("--first", 10, "--seeds", 4, "--jobs", jobs, hash_seed=jobs)
    here = Summary(map(run_seed, range(10, 14)))
    assert (result.returncode, result.stdout.splitlines()) == (0, list(here.lines()))


def test_the_command_fails_on_a_violation_and_names_the_seed():
    with mutations.without_locking():
        seed = next(seed for seed in SEEDS if run_seed(seed).violations)
    result = simulate("--first", seed, "--seeds", 1, "--jobs", 1, "--without-locking")
    assert (result.returncode, f"[{seed}]" in result.stdout) == (1, True)


# What a lying miner can do to the fetching of uploads. Few seeds come upon each.


@pytest.fixture
def it(founding):
    ledger = Ledger(founding)
    ledger.open_round(0)
    return Scripted(ledger)


def an_upload(it, number):
    """Its digest, topic and payload."""
    layout, car = it.federation.layout, list(it.federation.vehicles)[number]
    upload = Upload(0, 1, layout.key.encode([layout.key.randomiser_base] * layout.ciphertext_count))
    return wire.digest(car, upload), *signed(it.founding, car, upload, it.now)


def cohort_block(it, turn, digests):
    return it.ledger.chain.mine([it.ledger.cohort(digests)], turn, it.ledger.now)


def close_window(it):
    it.now = it.federation.schedule.settles_at(0)


def test_uploads_that_do_not_exist_do_not_keep_it_from_fetching_real_ones(it):
    real, *_ = an_upload(it, 0)
    made_up = [number.to_bytes(32) for number in range(MAX_UPLOADS_PER_FETCH)]
    close_window(it)
    it.propose(0, cohort_block(it, 0, [*made_up, real]))
    it.skip_to(1)
    it.propose(1, cohort_block(it, 1, [real]))
    it.wait(0.1)
    assert it.take(UploadsRequest)[-1].digests == (real,)


def test_two_cohorts_in_one_turn_do_not_make_it_spin(it):
    close_window(it)
    first, chosen = (cohort_block(it, 0, [an_upload(it, number)[0]]) for number in range(2))
    it.propose(0, first)
    it.hear(0, "prevote", chosen, it.peers)
    it.propose(0, chosen)
    it.core.advance(it.now)
    assert it.core.alarm_at > it.now


def test_a_cohort_dated_ahead_starts_no_fetching_while_the_window_is_open(it):
    it.propose(0, cohort_block(it, 0, [bytes(32)]))
    it.hear(0, "precommit", None, it.peers)
    it.wait(60)
    assert (it.take(UploadsRequest), it.core.alarm_at) == ([], None)


def test_a_fetched_copy_does_not_undo_an_acknowledgement(it):
    digest, topic, payload = an_upload(it, 0)
    it.propose(0, cohort_block(it, 0, [digest]))
    it.deliver(topic, payload)
    it.receive(it.peers[0], UploadsReply(0, it.member, (payload,)))
    it.restart()
    assert it.core.uploads.leaves_out([])


def test_a_peer_that_trickles_uploads_does_not_keep_it_from_asking_others(it):
    uploads = [an_upload(it, number) for number in range(6)]
    close_window(it)
    it.propose(0, cohort_block(it, 0, [digest for digest, *_ in uploads]))
    for *_, payload in uploads[:4]:
        it.wait(0.4)
        it.receive(it.peers[0], UploadsReply(0, it.member, (payload,)))
    assert {request.cloudlet for request in it.take(UploadsRequest)} == set(it.peers)
