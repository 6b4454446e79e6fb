"""One committee member in a round, told things by cars and peers that the test plays."""

import pytest
from msgspec.structs import replace

from cloudlet.chain.proposals import Proposals
from cloudlet.chain.votes import Votes
from cloudlet.rounds import uploads
from cloudlet.rounds.opening import next_model
from common import wire
from common.crypto import threshold
from common.crypto.paillier import encryptor_for
from common.ledger.messages import Ballot
from common.ledger.transactions import PublishModel, Revoke, Transaction
from common.messages import Shares, Upload, UploadsReply, UploadsRequest, UploadStored
from common.state import State
from tests.simulator.scripted import Scripted
from tests.support.federation import signed
from tests.support.ledger import a_model

CARS = [f"vehicle-{number:02}" for number in range(1, 11)]


@pytest.fixture
def member(ledger):
    """It is not the first miner of the cohort's block, nor of the next."""
    ledger.open_round(0)
    federation = ledger.federation
    miners = {Proposals(federation, height, None).proposer(0) for height in (2, 3)}
    return ledger.bench(min(set(federation.committee.members) - miners))


def an_upload(federation, plaintext=0):
    layout = federation.layout
    ciphertext = encryptor_for(layout.key, 1).encrypt(plaintext)
    return Upload(0, 1, layout.key.encode([ciphertext] * layout.ciphertext_count))


def receive_uploads(member, cars, plaintext=0):
    upload = an_upload(member.federation, plaintext)
    for car in cars:
        member.receive(car, upload)
    return upload, [wire.digest(car, upload) for car in cars]


def propose(ledger, member, transaction):
    member.now = ledger.now
    block = ledger.chain.mine([transaction], 0, ledger.now)
    height, miner = block.header.height, block.header.miner
    proposals = Proposals(ledger.federation, height, Votes(ledger.federation, height))
    member.receive(
        miner, Ballot(height, (), proposals.make(ledger.founding.identities[miner], 0, block, None))
    )
    return miner


def is_backed(member):
    """None if it has not voted."""
    votes = [tally for ballot in member.take(Ballot) for tally in ballot.tallies]
    return votes[0].block_hash is not None if votes else None


def answer_for(ledger, member, upload, count):
    layout, committee = ledger.federation.layout, ledger.federation.committee
    product = layout.add([layout.key.split(upload.ciphertexts)] * count)
    for peer in set(committee.members) - {member.member}:
        dealt = committee.secrets_of(ledger.founding.identities[peer]).pieces
        pieces = {number: int.from_bytes(piece) for number, piece in dealt.items()}
        member.receive(peer, Shares(0, threshold.answer(layout.key, pieces, product)))


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_past_rounds_uploads_count_for_nothing_at_once_and_leave_the_disk_by_degrees(
    ledger, member, monkeypatch, is_cut_short
):
    def on_disk():
        return len(State(member.stored).table("uploads", uploads.HeldUpload))

    monkeypatch.setattr(uploads, "DELETED_AT_ONCE", 4)
    receive_uploads(member, CARS)
    ledger.open_round(1)
    member.core.chain.append(ledger.chain.head)
    member.core.context.federation = member.core.chain.federation
    member.core.advance(member.now)
    member.core.work(member.now)
    blocks, writes, _ = member.core.take_effects()
    member.archive += blocks
    member.stored += writes
    assert (member.core.uploads.roll(), on_disk()) == (b"", 6)
    member.restart() if is_cut_short else member.tick()
    assert (member.core.uploads.roll(), on_disk()) == (b"", 0)


def test_one_car_counts_once_and_only_with_a_valid_timely_upload(ledger, member):
    upload, _ = receive_uploads(member, CARS[:1] * 2)
    member.receive(CARS[0], an_upload(ledger.federation))
    member.receive(CARS[1], replace(upload, ciphertexts=bytes(len(upload.ciphertexts))))
    member.receive(CARS[1], replace(upload, epoch=2))
    member.now = ledger.federation.schedule.closes_at(0)
    member.receive(CARS[2], upload)
    assert [stored.to for stored in member.take(UploadStored)] == CARS[:1] * 2
    assert member.core.dropped == {"over_quota": 1, "malformed": 1, "unexpected": 1, "stale": 1}


@pytest.mark.parametrize(("left_out", "verdict"), [(0, True), (1, False)])
def test_it_backs_no_cohort_without_an_upload_that_it_acknowledged_before_a_restart(
    ledger, member, left_out, verdict
):
    _, digests = receive_uploads(member, CARS[:6])
    member.restart()
    propose(ledger, member, ledger.cohort(digests[left_out:]))
    assert is_backed(member) is verdict


@pytest.mark.parametrize(
    ("car", "verdict"), [(CARS[5], True), (CARS[0], False)], ids=["new", "twice"]
)
def test_a_proposal_counts_only_once_its_uploads_are_here(ledger, member, car, verdict):
    _, digests = receive_uploads(member, CARS[:5])
    other = an_upload(ledger.federation)
    miner = propose(ledger, member, ledger.cohort([*digests, wire.digest(car, other)]))
    member.wait(0.1)
    assert (member.take(UploadsRequest)[0].cloudlet, is_backed(member)) == (miner, None)
    member.receive(
        miner, UploadsReply(0, member.member, (signed(ledger.founding, car, other, 0)[1],))
    )
    assert is_backed(member) is verdict


def test_a_revoked_cars_upload_is_left_out_of_the_cohort(ledger, member):
    _, digests = receive_uploads(member, CARS[:6])
    ledger.add(Revoke(CARS[0]))
    ledger.feed(member)
    assert member.core.uploads.roll() == b"".join(sorted(digests[1:]))
    propose(ledger, member, ledger.cohort(digests))
    assert is_backed(member) is False


@pytest.mark.parametrize(("cars", "answers"), [(4, 0), (5, 1)])
def test_it_answers_only_for_a_final_cohort_that_is_large_enough(ledger, member, cars, answers):
    _, digests = receive_uploads(member, CARS[:cars])
    propose(ledger, member, cohort := ledger.cohort(digests))
    member.tick(2)
    assert member.take(Shares) == []
    ledger.add(cohort)
    ledger.feed(member)
    member.restart()
    member.tick(2)
    assert len({repr(each) for each in member.take(Shares)}) == answers


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda model: replace(model, theta=tuple(each + 1e-9 for each in model.theta)), True),
        (lambda model: replace(model, theta=(model.theta[0] + 1e-3, *model.theta[1:])), False),
        (lambda model: replace(model, noise_variance=0.0), False),
        (lambda model: None, False),
    ],
    ids=["last digits", "a weight", "its noise", "withheld"],
)
def test_it_recomputes_a_model_from_the_opened_sums(ledger, member, change, verdict):
    upload, digests = receive_uploads(member, CARS[:5], 7)
    ledger.add(ledger.cohort(digests))
    ledger.feed(member)
    layout = ledger.federation.layout
    model = change(
        next_model(ledger.federation, None, 0, 5, layout.unpack([35] * layout.ciphertext_count))
    )
    propose(
        ledger,
        member,
        ledger.model(model) if model else Transaction.unsigned(PublishModel(0, None)),
    )
    assert is_backed(member) is None
    answer_for(ledger, member, upload, 5)
    assert is_backed(member) is verdict


@pytest.mark.parametrize("plaintext", [2**50, 2**2040])
def test_sums_that_no_honest_cohort_could_give_end_the_round_with_no_model(
    ledger, member, plaintext
):
    upload, digests = receive_uploads(member, CARS[:5], plaintext)
    ledger.add(ledger.cohort(digests))
    ledger.feed(member)
    answer_for(ledger, member, upload, 5)
    propose(ledger, member, Transaction.unsigned(PublishModel(0, None)))
    assert is_backed(member) is True


def test_a_quorums_prevotes_stand_in_for_sums_that_it_lacks(ledger):
    """Or those who have locked on the model would wait for it for ever, and the chain with them."""
    ledger.open_round(0)
    ledger.add(ledger.cohort(strangers=5))
    it = Scripted(ledger)
    block = ledger.chain.mine([ledger.model(a_model(ledger.federation, 0, 0.1))], 0, ledger.now)
    it.skip_to(1)
    it.propose(1, block, it.tally(0, "prevote", block, it.peers))
    it.hear(1, "prevote", block, it.peers[:2])
    assert it.said() == [(1, phase, block.header.hash) for phase in ("prevote", "precommit")]


@pytest.mark.parametrize(("past_the_head_s", "verdict"), [(0, True), (1, False)])
def test_after_clocks_have_been_ahead_blocks_go_on_at_the_heads_time(
    ledger, past_the_head_s, verdict
):
    true_time, ledger.now = ledger.now, ledger.now + 3600
    ledger.add(Revoke(CARS[0]))
    it = Scripted(ledger)
    it.now = true_time
    candidates = [ledger.sign(Revoke(CARS[1]))]
    it.propose(0, ledger.chain.mine(candidates, 0, ledger.now + past_the_head_s))
    assert is_backed(it) is verdict
