import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.crypto.packing import (
    SLOT_LIMIT,
    HeadroomError,
    pack,
    require_headroom,
    slots_per_plaintext,
    unpack,
)

LARGEST = SLOT_LIMIT - 1


def slot_values(limit):
    return st.sampled_from([-limit, -1, 0, 1, limit]) | st.integers(-limit, limit)


@given(st.lists(slot_values(LARGEST), max_size=73))
def test_values_survive_packing(values):
    assert unpack(pack(values), len(values)) == values


@given(st.data(), st.integers(1, 20), st.integers(1, 40))
def test_packed_values_add_slot_by_slot_up_to_the_limit(data, summands, slots):
    row = st.lists(slot_values(LARGEST // summands), min_size=slots, max_size=slots)
    rows = [data.draw(row) for _ in range(summands)]
    assert unpack(sum(map(pack, rows)), slots) == [
        sum(column) for column in zip(*rows, strict=True)
    ]


@given(st.integers(2048, 4096), st.sampled_from([-LARGEST, LARGEST]))
def test_a_full_plaintext_stays_inside_half_the_smallest_modulus(key_bits, value):
    assert 2 * abs(pack([value] * slots_per_plaintext(key_bits))) < 2 ** (key_bits - 1)


@given(st.integers(min_value=SLOT_LIMIT), st.sampled_from([-1, 1]))
def test_a_value_too_large_is_refused(magnitude, sign):
    with pytest.raises(HeadroomError):
        pack([0, sign * magnitude, 0])


def test_a_bound_that_is_not_a_number_is_refused():
    with pytest.raises(HeadroomError):
        require_headroom(float("nan"))


def test_data_beyond_the_last_slot_is_refused():
    with pytest.raises(HeadroomError):
        unpack(pack([1, 2, 3]), 2)
