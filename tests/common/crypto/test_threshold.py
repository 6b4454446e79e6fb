from itertools import combinations

import pytest

from common.crypto import threshold
from common.crypto.paillier import Encryptor

FOUR = list("abcd")


@pytest.fixture(scope="module")
def ciphertext(keypair):
    return Encryptor(keypair[0], 1).encrypt(-1234)


def answers_of(keypair, members, faults, ciphertext):
    dealt = threshold.deal(keypair[1], members, faults)
    return {member: threshold.answer(keypair[0], dealt[member], [ciphertext]) for member in members}


@pytest.mark.parametrize(("members", "faults"), [("a", 0), ("abc", 0), ("abcd", 1), ("abcdefg", 2)])
def test_all_but_the_faulty_members_can_open(keypair, ciphertext, members, faults):
    answers = answers_of(keypair, members, faults, ciphertext)
    for present in combinations(members, len(members) - faults):
        (root,) = threshold.combine(keypair[0], members, faults, {m: answers[m] for m in present})
        assert threshold.decrypt(keypair[0], ciphertext, root) == -1234


@pytest.mark.parametrize(("members", "faults"), [("abcd", 1), ("abcdefg", 2)])
def test_the_members_that_may_be_faulty_cannot_decrypt(keypair, ciphertext, members, faults):
    key, dealt = keypair[0], threshold.deal(keypair[1], members, faults)
    everything = {number: piece for held in dealt.values() for number, piece in held.items()}
    assert (
        threshold.decrypt(key, ciphertext, pow(ciphertext, sum(everything.values()), key.n))
        == -1234
    )
    for group in combinations(members, faults):
        pooled = {number: piece for member in group for number, piece in dealt[member].items()}
        (missing,) = everything.keys() - pooled.keys()
        assert everything[missing].bit_length() > 2000
        with pytest.raises(ValueError, match="does not open"):
            threshold.decrypt(key, ciphertext, pow(ciphertext, sum(pooled.values()), key.n))


@pytest.mark.parametrize("liar", FOUR)
def test_a_liar_is_outvoted_and_cannot_stand_in_for_a_holder(keypair, ciphertext, liar):
    key, answers = keypair[0], answers_of(keypair, FOUR, 1, ciphertext)
    answers[liar] = dict.fromkeys(range(4), b"\1" * 256)
    (root,) = threshold.combine(key, FOUR, 1, answers)
    assert threshold.decrypt(key, ciphertext, root) == -1234
    del answers[next(member for member in FOUR if member != liar)]
    assert threshold.combine(key, FOUR, 1, answers) is None
