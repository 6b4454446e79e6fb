"""One committee member, told things by peers that the test plays."""

import pytest

from common import wire
from common.crypto import threshold
from common.crypto.paillier import encryptor_for
from common.messages import Endorsement, Model, Shares, Upload
from tests.support.federation import Bench, signed

CARS = [f"vehicle-{number:02}" for number in range(1, 11)]


@pytest.fixture
def member(founding):
    return Bench(founding, "cloudlet-1", founding.federation.schedule.opens_at(0))


def an_upload(founding, plaintext=0):
    layout = founding.federation.layout
    ciphertext = encryptor_for(layout.key, 1).encrypt(plaintext)
    return Upload(0, 1, layout.key.encode([ciphertext] * layout.ciphertext_count))


def receive_uploads(member, cars, plaintext=0):
    upload = an_upload(member.founding, plaintext)
    for car in cars:
        member.receive(car, upload)
    member.now = member.founding.federation.schedule.settles_at(0)
    return upload, sorted(wire.digest(car, upload) for car in cars)


def endorse(member, peers, digests):
    for peer in peers:
        member.receive(f"cloudlet-{peer}", Endorsement(0, 1, tuple(digests)))
    member.tick(2)


def test_a_cohort_under_the_minimum_is_never_opened_even_if_all_the_others_ask(member):
    _, digests = receive_uploads(member, CARS[:4])
    endorse(member, [2, 3, 4], digests)
    endorse(member, [2, 3, 4], sorted(digests + digests[:1]))
    assert member.take(Endorsement) == [Endorsement(0, 1, ())]
    endorse(member, [2, 3, 4], sorted([*digests, bytes(32)]))
    assert member.take(Shares) == []


def test_a_member_answers_only_for_a_final_cohort_and_only_for_one(member):
    _, digests = receive_uploads(member, CARS[:6])
    endorse(member, [2, 3], digests)
    assert member.take(Shares) == []
    endorse(member, [1], digests)
    (answer,) = member.take(Shares)
    member.restart()
    endorse(member, [2, 3, 4], digests[:5])
    assert member.core.cohorts.final["0"].cohort.uploads == tuple(digests)
    assert set(map(repr, member.take(Shares))) <= {repr(answer)}


def test_a_member_endorses_once_whatever_comes_later(founding, member):
    upload, digests = receive_uploads(member, CARS[:5])
    member.tick()
    assert member.take(Endorsement) == [Endorsement(0, 1, tuple(digests))]
    member.restart()
    member.deliver(*signed(founding, CARS[5], upload, founding.federation.schedule.opens_at(0)))
    member.tick(10)
    assert (member.take(Endorsement), member.core.dropped) == ([], {})


def test_wrong_clocks_do_not_split_the_vote(founding, member):
    upload = an_upload(founding)
    member.deliver(*signed(founding, CARS[0], upload, member.now + 3600))
    _, digests = receive_uploads(member, CARS[1:5])
    settles_at, member.now = member.now, founding.federation.schedule.settles_at(50)
    member.tick()
    member.now = settles_at
    member.tick()
    assert member.take(Endorsement)[-1].uploads == tuple(
        sorted([*digests, wire.digest(CARS[0], upload)])
    )


def test_one_car_counts_once_and_only_with_a_valid_timely_upload(founding, member):
    for _ in range(5):
        member.receive(CARS[0], an_upload(founding))
    member.receive(CARS[1], Upload(0, 1, bytes(len(an_upload(founding).ciphertexts))))
    member.receive(CARS[1], Upload(0, 2, an_upload(founding).ciphertexts))
    receive_uploads(member, CARS[2:5])
    member.receive(CARS[5], an_upload(founding))
    member.tick()
    assert member.take(Endorsement) == [Endorsement(0, 1, ())]
    assert member.core.dropped == {"over_quota": 4, "malformed": 1, "unexpected": 1, "stale": 1}


@pytest.mark.parametrize(("plaintext", "models"), [(5, 1), (2**50, 0), (2**2040, 0)])
def test_sums_that_no_honest_cohort_could_give_make_no_model(founding, member, plaintext, models):
    layout = founding.federation.layout
    upload, digests = receive_uploads(member, CARS[:5], plaintext)
    endorse(member, [2, 3, 4], digests)
    product = layout.add([layout.key.decode(upload.ciphertexts, layout.ciphertext_count)] * 5)
    for peer in ("cloudlet-2", "cloudlet-3", "cloudlet-4"):
        pieces = {n: int.from_bytes(piece) for n, piece in founding.identities[peer].pieces.items()}
        member.receive(peer, Shares(0, 1, threshold.answer(layout.key, pieces, product)))
    member.tick(2)
    assert len(member.take(Model)) == models
