"""phe, an independent implementation, is the oracle."""

import gc
import random
import weakref
from math import gcd

import pytest
from gmpy2 import mpz
from hypothesis import given, settings
from hypothesis import strategies as st

from common.crypto import paillier
from common.crypto.packing import SLOT_BITS, pack, unpack
from common.crypto.paillier import Encryptor, encryptor_for, generate_key


@pytest.fixture(scope="module")
def encryptor(keypair):
    return Encryptor(keypair[0], 4)


def phe_decrypt(keypair, ciphertext):
    n, plaintext = keypair[0].n, keypair[1].raw_decrypt(int(ciphertext))
    return plaintext - n if 2 * plaintext > n else plaintext


def test_the_key_meets_the_randomisers_conditions(keypair):
    public, private = keypair
    assert (public.bits, private.p % 4, private.q % 4) == (2048, 3, 3)
    assert gcd(private.p - 1, private.q - 1) == 2


@pytest.mark.parametrize("bits", [1024, 2047, 8192])
def test_a_key_of_another_size_is_refused(bits):
    with pytest.raises(ValueError, match="2048 to 4096"):
        generate_key(bits)


@given(st.integers(-(2**2045), 2**2045))
def test_phe_decrypts_the_fast_path(keypair, encryptor, plaintext):
    assert phe_decrypt(keypair, encryptor.encrypt(plaintext)) == plaintext


@pytest.mark.parametrize("window_bits", [1, 3, 5, 9])
def test_the_table_gives_the_textbook_ciphertext(keypair, monkeypatch, window_bits):
    key, exponent = keypair[0], 3**646
    asked = []
    monkeypatch.setattr(paillier.secrets, "randbits", lambda bits: asked.append(bits) or exponent)
    textbook = (1 + 42 * key.n) * pow(key.randomiser_base, exponent, key.n_squared) % key.n_squared
    assert Encryptor(key, window_bits).encrypt(42) == textbook
    assert asked == [1024]


def test_ciphertexts_never_repeat(keypair, encryptor):
    first = encryptor.encrypt(7)
    again = encryptor.rerandomise(first)
    assert len({first, again, encryptor.encrypt(7)}) == 3
    assert phe_decrypt(keypair, again) == 7


def test_a_plaintext_that_would_wrap_is_refused(keypair, encryptor):
    with pytest.raises(ValueError, match="does not fit"):
        encryptor.encrypt(int(keypair[0].n // 2 + 1))


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.integers(-99, 99), st.integers(-3, 3) | st.integers(-(2**24), 2**24)),
        max_size=12,
    )
)
def test_weighted_sums_of_phes_ciphertexts(keypair, terms):
    key, private = keypair
    ciphertexts = [
        mpz(private.public_key.raw_encrypt(value % int(key.n), r_value=5)) for value, _ in terms
    ]
    (total,) = key.weighted_sums(ciphertexts, [[weight for _, weight in terms]])
    assert phe_decrypt(keypair, total) == sum(value * weight for value, weight in terms)


def test_weighted_sums_of_many_equal_the_plain_product_of_powers(keypair):
    key, rng = keypair[0], random.Random(1)
    ciphertexts = [mpz(rng.randrange(key.n_squared)) for _ in range(300)]
    weights = [[rng.randint(-limit, limit) for _ in ciphertexts] for limit in (0, 1, 2**13, 2**22)]
    assert key.weighted_sums(ciphertexts, weights) == [
        key.add(
            pow(each, weight, key.n_squared)
            for each, weight in zip(ciphertexts, column, strict=True)
        )
        for column in weights
    ]


def test_concatenation_puts_slots_side_by_side(keypair, encryptor):
    rows = [[1, -2], [0, 0], [-5, 6]]
    joined = keypair[0].concatenate([encryptor.encrypt(pack(row)) for row in rows], 2 * SLOT_BITS)
    assert unpack(int(phe_decrypt(keypair, joined)), 6) == [1, -2, 0, 0, -5, 6]


def test_only_valid_ciphertexts_decode(keypair, encryptor):
    key, private = keypair
    good = [encryptor.encrypt(1)]
    assert key.decode(key.encode(good), 1) == good
    for bad in (0, private.p, key.n_squared + 1):
        with pytest.raises(ValueError, match="not a ciphertext"):
            key.decode(key.encode([*good, mpz(bad), *good]), 3)
    with pytest.raises(ValueError, match="expected 2"):
        key.decode(key.encode(good), 2)


def test_a_table_is_shared_while_held_and_then_freed(keypair):
    large = encryptor_for(keypair[0], 500)
    assert encryptor_for(keypair[0], 5) is large
    watched = weakref.ref(large)
    del large
    gc.collect()
    assert watched() is None
    assert encryptor_for(keypair[0], 5).window_bits <= 2
    assert encryptor_for(keypair[0], 10**6, max_window_bits=3).window_bits == 3
