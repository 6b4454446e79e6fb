"""Algorithm 1 of Buchman, Kwon and Milosevic, rule by rule, and then what is added to it."""

import pickle

import pytest
from msgspec.structs import replace

from cloudlet.chain.tendermint import EXTRA_TIMEOUT_PER_TURN_S, FIRST_TIMEOUT_S
from common.ledger.blocks import require_final
from common.ledger.messages import Ballot, BlocksReply, Reminder
from tests.simulator.scripted import Scripted, hash_of
from tests.support.ledger import Ledger

A_MOMENT_S = 0.02


@pytest.fixture
def it(founding):
    return Scripted(Ledger(founding))


def said_on_timeout(it, step, turn=0):
    """Nothing may happen before then."""
    it.wait(FIRST_TIMEOUT_S[step] + turn * EXTRA_TIMEOUT_PER_TURN_S - A_MOMENT_S)
    assert (it.said(), it.tendermint.turn) == ([], turn)
    it.wait(2 * A_MOMENT_S)
    return it.said()


@pytest.mark.parametrize(("mines_in_turn", "proposals"), [(0, 1), (1, 0)])
def test_line_14_only_the_turns_miner_proposes(founding, mines_in_turn, proposals):
    it = Scripted(Ledger(founding), mines_in_turn)
    transaction = it.give_work()
    proposed = [(b.proposal.block.transactions, b.proposal.backing) for b in it.take(Ballot)]
    assert proposed == [((transaction,), None)] * proposals


def test_line_16_a_miner_proposes_its_valid_block_again(it):
    block = it.lock_on(0)
    it.give_work()
    it.skip_to(3)
    (proposal,) = [ballot.proposal for ballot in it.take(Ballot)]
    assert (proposal.turn, proposal.block) == (3, block)
    assert (proposal.backing.turn, len(proposal.backing.signatures)) == (0, 3)


def test_line_22_it_prevotes_once_for_a_valid_proposal(it):
    it.propose(0, block := it.block(0))
    it.propose(0, it.block(0, "token-b"))
    assert it.said() == [(0, "prevote", hash_of(block))]


def test_line_22_a_proposal_from_another_than_the_miner_does_not_count(it):
    it.propose(0, it.block(0), by=it.ledger.chain.miner_of(1))
    assert (it.said(), it.core.dropped) == ([], {"forged": 1})


def test_line_26_it_prevotes_nil_for_an_invalid_block(it):
    block = it.block(0)
    it.propose(0, replace(block, header=replace(block.header, previous=bytes(32))))
    assert it.said() == [(0, "prevote", None)]


def test_line_23_once_locked_it_prevotes_nil_for_a_new_block(it):
    it.lock_on(0)
    it.skip_to(1)
    it.propose(1, it.block(1, "token-b"))
    assert it.said() == [(1, "prevote", None)]


@pytest.mark.parametrize(("locked_in", "backed_in", "yields"), [(0, 1, True), (1, 0, False)])
def test_line_28_a_lock_yields_only_to_a_later_quorum(it, locked_in, backed_in, yields):
    it.skip_to(locked_in)
    it.lock_on(locked_in)
    it.skip_to(2)
    rival = it.block(backed_in, "token-b")
    it.propose(2, rival, it.tally(backed_in, "prevote", rival, it.peers))
    assert it.said() == [(2, "prevote", hash_of(rival) if yields else None)]


def test_line_29_an_older_quorum_will_do_for_the_locked_block(it):
    block = it.block(0)
    backing = it.tally(0, "prevote", block, it.peers)
    it.skip_to(1)
    it.propose(1, block, backing)
    it.hear(1, "prevote", block, it.peers[:2])
    it.skip_to(2)
    it.propose(2, block, backing)
    assert it.said()[1:] == [(1, "precommit", hash_of(block)), (2, "prevote", hash_of(block))]


@pytest.mark.parametrize(
    ("turn", "phase", "voters", "is_for_it"),
    [
        (0, "prevote", 2, True),
        (0, "precommit", 3, True),
        (0, "prevote", 3, False),
        (1, "prevote", 3, True),
    ],
)
def test_line_28_backing_is_a_quorums_earlier_prevotes_for_it(it, turn, phase, voters, is_for_it):
    it.skip_to(1)
    block = it.block(0)
    it.propose(1, block, it.tally(turn, phase, block if is_for_it else None, it.peers[:voters]))
    assert (it.said(), it.core.dropped) == ([], {"malformed": 1})


def test_lines_34_and_61_a_quorum_of_mixed_prevotes_times_out_to_nil(it):
    it.propose(0, block := it.block(0))
    it.hear(0, "prevote", block, it.peers[:1])
    it.wait(60)
    assert it.said() == [(0, "prevote", hash_of(block))]
    it.hear(0, "prevote", None, it.peers[1:2])
    assert said_on_timeout(it, "prevote") == [(0, "precommit", None)]


def test_line_36_it_precommits_only_with_both_the_quorum_and_the_block(it):
    block = it.block(0)
    it.hear(0, "prevote", block, it.peers)
    assert it.said() == []
    it.propose(0, block)
    assert it.said() == [(0, "prevote", hash_of(block)), (0, "precommit", hash_of(block))]
    assert it.tendermint.standing.lock.block_hash == hash_of(block)


def test_line_36_it_follows_the_quorum_when_the_miner_has_sent_it_another_block(it):
    it.propose(0, it.block(0))
    chosen = it.block(0, "token-b")
    it.hear(0, "prevote", chosen, it.peers)
    it.propose(0, chosen)
    assert it.said()[1:] == [(0, "precommit", hash_of(chosen))]


def test_line_42_a_late_quorum_makes_the_block_valid_but_locks_nothing(it):
    it.propose(0, block := it.block(0))
    it.hear(0, "prevote", block, it.peers[:1])
    it.hear(0, "prevote", None, it.peers[1:2])
    it.wait(1)
    it.hear(0, "prevote", block, it.peers[2:])
    assert (it.said()[1:], it.tendermint.standing.lock) == ([(0, "precommit", None)], None)
    it.skip_to(3)
    assert [ballot.proposal.block for ballot in it.take(Ballot)] == [block]


def test_line_44_a_quorum_of_nil_prevotes_brings_a_nil_precommit_at_once(it):
    it.propose(0, it.block(0))
    it.hear(0, "prevote", None, it.peers)
    assert it.said()[1:] == [(0, "precommit", None)]


def test_lines_47_and_65_a_quorum_of_mixed_precommits_times_out_to_the_next_turn(it):
    it.lock_on(0)
    it.hear(0, "precommit", None, it.peers[:1])
    it.wait(60)
    it.hear(0, "precommit", None, it.peers[1:2])
    assert said_on_timeout(it, "precommit") == []
    assert (it.tendermint.turn, it.tendermint.step) == (1, "propose")


@pytest.mark.parametrize("its_turn", [0, 1])
def test_line_49_a_quorum_of_precommits_decides_even_a_turn_that_it_has_left(it, its_turn):
    it.propose(0, block := it.block(0))
    if its_turn:
        it.skip_to(its_turn)
    it.hear(0, "precommit", block, it.peers[:2])
    assert (len(it.archive), it.tendermint.turn) == (1, its_turn)
    it.hear(0, "precommit", block, it.peers[2:])
    assert it.archive[1].block == block
    require_final(it.federation.id, it.federation.roster, block.header, it.archive[1].commit)
    assert (it.tendermint.height, it.tendermint.turn) == (2, 0)


def test_line_55_it_skips_to_a_turn_that_more_have_reached_than_may_lie(it):
    it.hear(9, "prevote", None, it.peers[:1])
    it.hear(9, "precommit", None, it.peers[:1])
    assert it.tendermint.turn == 0
    it.hear(5, "prevote", None, it.peers[1:2])
    assert it.tendermint.turn == 5


@pytest.mark.parametrize("turn", [0, 2])
def test_line_57_with_no_proposal_it_prevotes_nil_later_in_each_turn(it, turn):
    it.skip_to(turn)
    assert said_on_timeout(it, "propose", turn) == [(turn, "prevote", None)]


@pytest.mark.parametrize("cause", ["a transaction", "a vote"])
def test_it_sleeps_until_there_is_something_to_decide(it, cause):
    it.wait(600)
    assert (it.packets, it.core.alarm_at) == ([], None)
    if cause == "a transaction":
        it.give_work()
    else:
        it.hear(0, "prevote", None, it.peers[:1])
    assert said_on_timeout(it, "propose") == [(0, "prevote", None)]


def test_it_sleeps_again_after_an_empty_turn_but_answers_a_peer_stuck_in_it(it):
    it.hear(0, "precommit", None, it.peers)
    it.wait(600)
    assert (it.tendermint.turn, it.core.alarm_at, it.said()) == (1, None, [])
    it.receive(it.peers[0], Reminder(1, ()))
    assert [b.tallies for b in it.take(Ballot)] == [(it.tally(0, "precommit", None, it.peers),)]


def test_a_restart_keeps_its_votes_and_sends_them_again(it):
    it.propose(0, block := it.block(0))
    it.restart()
    it.propose(0, it.block(0, "token-b"))
    it.wait(60)
    assert it.said() == []
    assert it.take(Reminder)[-1].tallies == (it.tally(0, "prevote", block, [it.member]),)


def test_a_restart_keeps_its_lock_and_its_valid_block(it):
    block = it.lock_on(0)
    it.restart()
    it.skip_to(1)
    it.propose(1, it.block(1, "token-b"))
    assert it.said() == [(1, "prevote", None)]
    it.skip_to(3)
    assert [ballot.proposal.block for ballot in it.take(Ballot)] == [block]


def test_with_a_ledger_from_a_backup_it_does_not_vote_at_a_height_that_it_has_passed(it):
    rival, block = it.block(0, "token-b"), it.lock_on(0)
    it.hear(0, "precommit", block, it.peers)
    it.give_work()
    it.wait(60)
    assert it.said()
    lost = it.archive.pop()
    it.restart()
    it.propose(0, rival)
    it.wait(60)
    assert it.said() == []
    it.receive(it.peers[0], BlocksReply(it.member, (lost,), ()))
    assert (it.tendermint.height, it.tendermint.step) == (2, "prevote")


def test_a_liars_votes_and_proposals_do_not_pile_up(it):
    def held_after(numbers):
        liar = it.ledger.chain.miner_of(0)
        for number in numbers:
            block = it.block(0, f"token-{number}")
            it.propose(0, block)
            it.propose(4 * number, it.block(4 * number))
            it.hear(0, "prevote", block, [liar])
            it.hear(number, "precommit", block, [liar])
        votes, proposals = it.tendermint._votes, it.tendermint._proposals
        return len(pickle.dumps((votes._tallies, votes._latest_turn, proposals._by_turn)))

    assert held_after(range(10, 15)) == held_after(range(15, 60))
    assert (it.tendermint.turn, it.core.dropped) == (0, {})
