"""Paillier encryption with g = n + 1, on gmpy2, for integers only.

Randomisers follow Damgard, Jurik and Nielsen: a fixed n-th residue raised to a secret exponent
half as long as n. A table of that base's powers turns each one into a few multiplications.
Nothing here runs in constant time.

A number that will be multiplied in many times is first written as a * (1 + t * n), with the
*factor* a and the *term* t below n. Multiplying by a costs little over half a full multiplication,
and the terms only need adding.
"""

import secrets
from collections.abc import Iterable, Sequence
from operator import getitem, mul
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import gmpy2
from gmpy2 import mpz

from common.sequences import chunks

if TYPE_CHECKING:
    from phe.paillier import PaillierPrivateKey

MIN_KEY_BITS = 2048
MAX_KEY_BITS = 4096
# On a device. Each further bit doubles the table, which at 8 takes 45 MB for a 3072-bit key.
MAX_WINDOW_BITS = 8


class PublicKey:
    """Everything that can be done to ciphertexts without a secret."""

    def __init__(self, n: int, randomiser_base: int) -> None:
        self.n = mpz(n)
        self.n_squared = self.n**2
        self.randomiser_base = mpz(randomiser_base)
        self.bits = self.n.bit_length()
        self.ciphertext_bytes = (self.bits + 3) // 4

    def add(self, ciphertexts: Iterable[mpz]) -> mpz:
        total, modulus = mpz(1), self.n_squared
        for ciphertext in ciphertexts:
            total = total * ciphertext % modulus
        return total

    def with_term(self, product: mpz, term: mpz) -> mpz:
        return product * (1 + term % self.n * self.n) % self.n_squared

    def factor_and_term(self, ciphertext: mpz) -> tuple[mpz, mpz, mpz]:
        """And last, the factor's inverse modulo n."""
        high, factor = divmod(ciphertext, self.n)
        inverse = gmpy2.invert(factor, self.n)
        return factor, high * inverse % self.n, inverse

    def weighted_sums(self, ciphertexts: Sequence[mpz], weights: Iterable[list[int]]) -> list[mpz]:
        """For each list of weights, the encrypted sum of weight times plaintext."""
        # Each ciphertext, and its negation: a factor times its inverse is 1 + s * n for some s.
        signed = [
            ((factor, term), (inverse, -term - factor * inverse // self.n))
            for factor, term, inverse in map(self.factor_and_term, ciphertexts)
        ]
        sums = []
        for column in weights:
            picked = [pair[weight < 0] for pair, weight in zip(signed, column, strict=True)]
            sizes = list(map(abs, column))
            product = self._product_of_powers([factor for factor, _ in picked], sizes)
            terms = map(mul, (term for _, term in picked), sizes)
            sums.append(self.with_term(product, sum(terms, mpz(0))))
        return sums

    def _product_of_powers(self, factors: list[mpz], exponents: list[int]) -> mpz:
        """Pippenger's buckets: for each digit, one multiplication a factor and one a bucket."""
        bits, modulus = max(exponents, default=0).bit_length(), self.n_squared
        # A bucket costs about twice as much as a factor.
        width = min(range(1, 17), key=lambda w: -(-bits // w) * (len(factors) + 2 * 2**w))
        total, mask = mpz(1), (1 << width) - 1
        for shift in reversed(range(0, bits, width)):
            buckets: list[list[mpz]] = [[] for _ in range(mask + 1)]
            for factor, exponent in zip(factors, exponents, strict=True):
                buckets[exponent >> shift & mask].append(factor)
            total, running = gmpy2.powmod(total, mask + 1, modulus), mpz(1)
            for bucket in buckets[:0:-1]:
                for factor in bucket:
                    running = running * factor % modulus
                total = total * running % modulus
        return total

    def concatenate(self, ciphertexts: Sequence[mpz], width_bits: int) -> mpz:
        """Lay plaintexts of `width_bits` side by side, the first one lowest."""
        total = mpz(1)
        for ciphertext in reversed(ciphertexts):
            if total != 1:
                total = gmpy2.powmod(total, 1 << width_bits, self.n_squared)
            total = total * ciphertext % self.n_squared
        return total

    def encode(self, ciphertexts: Iterable[mpz]) -> bytes:
        return b"".join(value.to_bytes(self.ciphertext_bytes) for value in ciphertexts)

    def split(self, encoded: bytes) -> list[mpz]:
        """For what has been through `decode` before."""
        return [mpz.from_bytes(each) for each in chunks(encoded, self.ciphertext_bytes)]

    def decode(self, encoded: bytes, count: int) -> list[mpz]:
        """Raises ValueError unless `encoded` is exactly `count` valid ciphertexts."""
        size = self.ciphertext_bytes
        if len(encoded) != count * size:
            raise ValueError(f"expected {count} ciphertexts of {size} bytes")
        values = self.split(encoded)
        # The product shares a prime with n if any value does, and one gcd costs less than many.
        product = mpz(1)
        for value in values:
            product = product * (value % self.n) % self.n
        if max(values, default=0) >= self.n_squared or gmpy2.gcd(product, self.n) != 1:
            raise ValueError("not a ciphertext under this key")
        return values


class Encryptor:
    """Encrypts with a table of the randomiser base's powers, each as a factor and a term."""

    def __init__(self, key: PublicKey, window_bits: int) -> None:
        self.key = key
        self.window_bits = window_bits
        self._exponent_bits = (key.bits + 1) // 2
        self._table: list[list[tuple[mpz, mpz]]] = []
        n, base = key.n, key.factor_and_term(key.randomiser_base)
        for _ in range(0, self._exponent_bits, window_bits):
            row = [(mpz(1), mpz(0))]
            base_factor, base_term, base_inverse = factor, term, inverse = base
            for _ in range(1, 1 << window_bits):
                row.append((factor, term))
                high, factor = divmod(factor * base_factor, n)
                inverse = inverse * base_inverse % n
                term = (term + base_term + high * inverse) % n
            self._table.append(row)
            base = factor, term, inverse

    def encrypt(self, plaintext: int) -> mpz:
        key = self.key
        if 2 * abs(plaintext) >= key.n:
            raise ValueError("the plaintext does not fit the key")
        digits = gmpy2.unpack(secrets.randbits(self._exponent_bits), self.window_bits)
        factors, terms = zip(*map(getitem, self._table, digits), strict=True)
        # Two factors multiply to less than n^2, so a pair needs no reduction.
        product = key.add(map(mul, factors[::2], (*factors[1::2], 1)))
        return key.with_term(product, sum(terms, mpz(plaintext)))

    def rerandomise(self, ciphertext: mpz) -> mpz:
        return ciphertext * self.encrypt(0) % self.key.n_squared


_in_use: WeakValueDictionary[mpz, Encryptor] = WeakValueDictionary()


def encryptor_for(
    key: PublicKey, encryptions: int, max_window_bits: int = MAX_WINDOW_BITS
) -> Encryptor:
    """The cheapest table for this much work, or a larger one that this process already holds.

    The table is freed once no caller refers to it.
    """
    # Building one entry costs about twice as much as using one.
    window_bits = min(
        range(1, max_window_bits + 1), key=lambda bits: (2 * (2**bits - 1) + encryptions) / bits
    )
    encryptor = _in_use.get(key.randomiser_base)
    if encryptor is None or encryptor.window_bits < window_bits:
        encryptor = _in_use[key.randomiser_base] = Encryptor(key, window_bits)
    return encryptor


def generate_key(bits: int) -> tuple[PublicKey, "PaillierPrivateKey"]:
    """A key whose primes meet the randomiser's conditions: both 3 mod 4, gcd(p-1, q-1) = 2."""
    # No daemon makes a key, so none need hold these.
    from phe.paillier import PaillierPrivateKey, PaillierPublicKey
    from phe.util import getprimeover

    if bits % 8 or not MIN_KEY_BITS <= bits <= MAX_KEY_BITS:
        raise ValueError(f"a key has {MIN_KEY_BITS} to {MAX_KEY_BITS} bits, a multiple of 8")
    primes: list[int] = []
    while True:
        q = getprimeover(bits // 2)
        if q % 4 != 3:
            continue
        for p in primes:
            n = p * q
            if n.bit_length() == bits and gmpy2.gcd(p - 1, q - 1) == 2:
                base = gmpy2.powmod(-(secrets.randbelow(n) ** 2) % n, n, n * n)
                return PublicKey(n, int(base)), PaillierPrivateKey(PaillierPublicKey(n), p, q)
        primes.append(q)
