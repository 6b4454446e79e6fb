"""Paillier encryption with g = n + 1, on gmpy2, for integers only.

Randomisers follow Damgard, Jurik and Nielsen: a fixed n-th residue raised to a secret exponent
half as long as n. A table of that base's powers turns each one into a few multiplications.
Nothing here runs in constant time.
"""

import secrets
from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from weakref import WeakValueDictionary

import gmpy2
from gmpy2 import mpz
from phe.paillier import PaillierPrivateKey, PaillierPublicKey
from phe.util import getprimeover

from common.sequences import chunks

MIN_KEY_BITS = 2048
MAX_KEY_BITS = 4096
# Each further bit doubles the table, which at 8 takes 45 MB for a 3072-bit key.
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
        total = mpz(1)
        for ciphertext in ciphertexts:
            total = total * ciphertext % self.n_squared
        return total

    def weighted_sums(self, ciphertexts: Sequence[mpz], weights: Iterable[list[int]]) -> list[mpz]:
        """For each list of weights, the encrypted sum of weight times plaintext."""
        negated = [gmpy2.invert(ciphertext, self.n_squared) for ciphertext in ciphertexts]
        return [
            self._bos_coster(
                [
                    (-abs(weight), positive if weight > 0 else negative)
                    for weight, positive, negative in zip(column, ciphertexts, negated, strict=True)
                    if weight
                ]
            )
            for column in weights
        ]

    def _bos_coster(self, heap: list[tuple[int, mpz]]) -> mpz:
        """A product of powers, from a^x b^y = a^(x mod y) (a^(x div y) b)^y.

        Exponents are negated, because heapq pops the least.
        """
        if not heap:
            return mpz(1)
        modulus = self.n_squared
        heapify(heap)
        largest, base = heappop(heap)
        while heap:
            second, other = heappop(heap)
            quotient, remainder = divmod(largest, second)
            if remainder:
                heappush(heap, (remainder, base))
            if quotient > 1:
                base = gmpy2.powmod(base, quotient, modulus)
            largest, base = second, base * other % modulus
            if heap and heap[0][0] < largest:
                heappush(heap, (largest, base))
                largest, base = heappop(heap)
        return gmpy2.powmod(base, -largest, modulus)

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
        if any(value >= self.n_squared or gmpy2.gcd(value, self.n) != 1 for value in values):
            raise ValueError("not a ciphertext under this key")
        return values


class Encryptor:
    """Encrypts with a table of the randomiser base's powers.

    A power is kept as (a, t), meaning a * (1 + t * n) with a and t below n. Multiplying by a costs
    about half a full multiplication, and the t's only need adding, into the plaintext.
    """

    def __init__(self, key: PublicKey, window_bits: int) -> None:
        self.key = key
        self.window_bits = window_bits
        self._exponent_bits = (key.bits + 1) // 2
        self._table: list[list[tuple[mpz, mpz]]] = []
        n, base = key.n, key.randomiser_base
        for _ in range(0, self._exponent_bits, window_bits):
            row = [(mpz(1), mpz(0))]
            power, inverse = base, gmpy2.invert(base, n)
            step = inverse
            for _ in range(1, 1 << window_bits):
                high, low = divmod(power, n)
                row.append((low, high * inverse % n))
                power, inverse = power * base % key.n_squared, inverse * step % n
            self._table.append(row)
            base = power

    def encrypt(self, plaintext: int) -> mpz:
        n, modulus = self.key.n, self.key.n_squared
        if 2 * abs(plaintext) >= n:
            raise ValueError("the plaintext does not fit the key")
        exponent = secrets.randbits(self._exponent_bits)
        window_bits, mask = self.window_bits, (1 << self.window_bits) - 1
        product, total = mpz(1), mpz(plaintext)
        for row in self._table:
            factor, term = row[exponent & mask]
            product = product * factor % modulus
            total += term
            exponent >>= window_bits
        return product * (1 + total % n * n) % modulus

    def rerandomise(self, ciphertext: mpz) -> mpz:
        return ciphertext * self.encrypt(0) % self.key.n_squared


_in_use: WeakValueDictionary[mpz, Encryptor] = WeakValueDictionary()


def encryptor_for(key: PublicKey, encryptions: int) -> Encryptor:
    """The cheapest table for this much work, or a larger one that this process already holds.

    The table is freed once no caller refers to it.
    """
    # Building one entry costs about three times as much as using one.
    window_bits = min(
        range(1, MAX_WINDOW_BITS + 1), key=lambda bits: (3 * (2**bits - 1) + encryptions) / bits
    )
    encryptor = _in_use.get(key.randomiser_base)
    if encryptor is None or encryptor.window_bits < window_bits:
        encryptor = _in_use[key.randomiser_base] = Encryptor(key, window_bits)
    return encryptor


def generate_key(bits: int) -> tuple[PublicKey, PaillierPrivateKey]:
    """A key whose primes meet the randomiser's conditions: both 3 mod 4, gcd(p-1, q-1) = 2."""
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
