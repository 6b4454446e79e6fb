import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from common.battery.training_terms import LARGEST_VALUE, MOST_UPDATES
from common.crypto import masking

KEYS = [X25519PrivateKey.generate() for _ in range(4)]
PUBLIC = [key.public_key().public_bytes_raw() for key in KEYS]


def streams(seeds, context, count):
    return [masking.stream_of(key, at, seeds[at], context, count) for at, key in enumerate(KEYS)]


@given(arrays(np.int32, (6, 9), elements=st.integers(-LARGEST_VALUE, LARGEST_VALUE)))
def test_masks_come_off_a_sum_exactly(updates):
    uploads = [masking.mask(each, PUBLIC, bytes([car])) for car, each in enumerate(updates)]
    total = np.sum([masking.words_of(masked) for masked, _ in uploads], axis=0, dtype="<u4")
    each = [streams(seeds, bytes([car]), 9) for car, (_, seeds) in enumerate(uploads)]
    summed = [piece.tobytes() for piece in np.sum(each, axis=0, dtype="<u4")]
    assert np.array_equal(masking.unmask(total, summed), updates.sum(axis=0))


def test_the_largest_cohort_cannot_wrap_around():
    assert MOST_UPDATES * LARGEST_VALUE < 2**31


def test_lacking_any_one_piece_an_update_is_still_uniform_and_never_masked_alike():
    masked, seeds = masking.mask(zeros := np.zeros(4096, np.int32), PUBLIC, b"car")
    every = [each.tobytes() for each in streams(seeds, b"car", len(zeros))]
    for lacking in range(4):
        left = masking.unmask(masking.words_of(masked), every[:lacking] + every[lacking + 1 :])
        assert abs(np.unpackbits(left.view(np.uint8)).mean() - 0.5) < 0.01
    assert masking.mask(zeros, PUBLIC, b"car")[0] != masked


def test_a_seed_opens_only_for_its_own_device_and_piece():
    _, seeds = masking.mask(np.zeros(8, np.int32), [PUBLIC[0]] * 2, b"car")
    assert masking.stream_of(KEYS[0], 0, seeds[0], b"car", 8).any()
    assert not masking.stream_of(KEYS[0], 0, seeds[0], b"van", 8).any()
    assert not masking.stream_of(KEYS[0], 1, seeds[0], b"car", 8).any()
