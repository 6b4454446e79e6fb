"""libsodium's Edwards arithmetic, which the module does not use, is the oracle."""

import pytest
from gmpy2 import mpz
from hypothesis import given
from hypothesis import strategies as st
from nacl import bindings as sodium

from common.crypto import oprf

KEY = oprf.random_scalar()
P = 2**255 - 19
ORDER_EIGHT = 325606250916557431795983626356110631294008115727848805560023387167927233504


def encoded(number):
    return number.to_bytes(32, "little")


def edwards(point):
    u = int.from_bytes(point, "little")
    return encoded((u - 1) * pow(u + 1, -1, P) % P)


def montgomery(point):
    y = int.from_bytes(point, "little") % 2**255
    return encoded((1 + y) * pow(1 - y, -1, P) % P)


@given(st.binary(max_size=80))
def test_the_asker_gets_the_holders_output_and_no_other_keys(identifier):
    factor, point = oprf.blind(identifier)
    output = oprf.unblind(identifier, factor, oprf.evaluate(KEY, point))
    assert output == oprf.evaluate_directly(KEY, identifier)
    assert output != oprf.evaluate_directly(oprf.random_scalar(), identifier)
    assert output != oprf.evaluate_directly(KEY, identifier + b"x")


@given(st.integers(1, P - 1), st.integers(2**251, 2**252 - 1))
def test_the_map_to_the_curve_is_libsodiums_elligator(element, eighth):
    # Its map ends by multiplying by 8.
    mapped = sodium.crypto_core_ed25519_from_uniform(encoded(element))
    expected = montgomery(sodium.crypto_scalarmult_ed25519_noclamp(encoded(eighth), mapped))
    assert oprf.evaluate(encoded(8 * eighth), oprf._elligator(mpz(element))) == expected


def test_blinded_and_padding_points_are_fresh_members_of_the_prime_order_group():
    points = [oprf.blind(b"%d" % (number // 2))[1] for number in range(200)]
    points += [oprf.padding_point() for _ in range(50)]
    assert len(set(points)) == 250
    assert all(sodium.crypto_core_ed25519_is_valid_point(edwards(each)) for each in points)


def test_a_part_of_small_order_changes_no_answer():
    point = oprf.padding_point()
    mixed = sodium.crypto_core_ed25519_add(edwards(point), edwards(encoded(ORDER_EIGHT)))
    assert not sodium.crypto_core_ed25519_is_valid_point(mixed)
    assert oprf.evaluate(KEY, montgomery(mixed)) == oprf.evaluate(KEY, point) != bytes(32)


@pytest.mark.parametrize(
    "u",
    [0, 1, ORDER_EIGHT, 2, P - 1, P + 9, 2**255 + 9],
    ids=["order 2", "order 4", "order 8", "twist", "small on twist", "unreduced", "top bit"],
)
def test_a_bad_point_is_refused_and_spoils_no_other(u):
    good = [oprf.padding_point() for _ in range(oprf.POINTS_PER_RUN + 6)]
    one_by_one = b"".join(oprf.evaluate(KEY, each) for each in good)
    assert oprf.evaluate(KEY, encoded(u) + b"".join(good)) == bytes(32) + one_by_one
    with pytest.raises(ValueError, match="a point of"):
        oprf.unblind(b"", KEY, encoded(u))


def test_a_short_answer_is_refused():
    with pytest.raises(ValueError, match="not a point"):
        oprf.unblind(b"", KEY, b"\x09")
