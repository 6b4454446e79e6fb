import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.bindings import crypto_core_ed25519_is_valid_point

from common.crypto import oprf

KEY = oprf.random_scalar()


@given(st.binary(max_size=80))
def test_the_asker_gets_the_holders_output_and_no_other_keys(identifier):
    factor, point = oprf.blind(identifier)
    output = oprf.unblind(identifier, factor, oprf.evaluate(KEY, point))
    assert output == oprf.evaluate_directly(KEY, identifier)
    assert output != oprf.evaluate_directly(oprf.random_scalar(), identifier)
    assert output != oprf.evaluate_directly(KEY, identifier + b"x")


def test_blinded_and_padding_points_are_fresh_members_of_the_prime_order_group():
    points = [oprf.blind(b"same")[1] for _ in range(50)] + [oprf.padding_point() for _ in range(50)]
    assert len(set(points)) == 100
    assert all(map(crypto_core_ed25519_is_valid_point, points))


@pytest.mark.parametrize("point", [bytes(32), b"\1" + bytes(31), b"\xff" * 32])
def test_a_point_outside_the_group_is_never_multiplied_and_spoils_no_other(point):
    good = [oprf.padding_point() for _ in range(70)]
    one_by_one = b"".join(oprf.evaluate(KEY, each) for each in good)
    assert oprf.evaluate(KEY, point + b"".join(good)) == bytes(32) + one_by_one
    with pytest.raises(ValueError, match="not a point"):
        oprf.unblind(b"", KEY, point)
