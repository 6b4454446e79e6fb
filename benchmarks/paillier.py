"""Paillier's operations, beside other libraries', with one value in each ciphertext."""

from typing import NamedTuple

import numpy as np
from gmpy2 import mpz

from benchmarks.inputs import FEATURES, Regression
from benchmarks.measure import best_of_three, timed
from benchmarks.peers import KEY_BITS, SCALE, fixed_point, paillier_peers
from benchmarks.report import figure, print_table
from common.crypto import threshold
from common.crypto.paillier import MAX_WINDOW_BITS, Encryptor, generate_key
from common.model.schema import Floats

RECORDS = 1000
# The most that a car has in a round.
FEW_RECORDS = 30
SINGLES = 50
MEMBERS, FAULTS = ("a", "b", "c", "d"), 1


class Ours:
    name = "CloudletChain"

    def __init__(self) -> None:
        self._key, private = generate_key(KEY_BITS)
        self._pieces = threshold.deal(private, MEMBERS, FAULTS)
        self._encryptor, self.table_s = timed(Encryptor, self._key, MAX_WINDOW_BITS)

    def encrypt(self, values: Floats) -> list[mpz]:
        return [self._encryptor.encrypt(each) for each in fixed_point(values).tolist()]

    def product(self, x: Floats, encrypted: list[mpz]) -> list[mpz]:
        return self._key.weighted_sums(encrypted, fixed_point(x.T).tolist())

    def decrypt(self, encrypted: list[mpz]) -> Floats:
        """The whole committee's work: every member's answer, and one opening from them."""
        key = self._key
        answers = {m: threshold.answer(key, held, encrypted) for m, held in self._pieces.items()}
        pairs = zip(encrypted, threshold.combine(key, MEMBERS, FAULTS, answers), strict=True)
        return np.array([threshold.decrypt(key, *pair) for pair in pairs]) / SCALE

    def decrypt_product(self, product: list[mpz]) -> Floats:
        return self.decrypt(product) / SCALE


class Milliseconds(NamedTuple):
    product: float
    small_product: float
    encryption: float
    decryption: float


def run() -> None:
    problem = Regression.generate(RECORDS)
    x, d = problem.blocks[0], problem.labels[:, -1]
    times: dict[str, Milliseconds] = {}
    for scheme in (ours := Ours(), *paillier_peers()):
        singles, encrypt_s = best_of_three(scheme.encrypt, d[:SINGLES])
        product, product_s = best_of_three(scheme.product, x, scheme.encrypt(d))
        small, small_s = best_of_three(
            scheme.product, x[:FEW_RECORDS], scheme.encrypt(d[:FEW_RECORDS])
        )
        decrypted, decrypt_s = best_of_three(scheme.decrypt, singles)
        # Every side rounds alike, so each must be exact.
        assert np.array_equal(decrypted, fixed_point(d[:SINGLES]) / SCALE), scheme.name
        for count, encrypted in ((RECORDS, product), (FEW_RECORDS, small)):
            expected = fixed_point(x[:count].T) @ fixed_point(d[:count]) / SCALE**2
            assert np.array_equal(scheme.decrypt_product(encrypted), expected), scheme.name
        seconds = np.array([product_s, small_s, encrypt_s / SINGLES, decrypt_s / SINGLES])
        times[scheme.name] = Milliseconds(*1000 * seconds)

    def cells(row: Milliseconds) -> list[str]:
        pairs = zip(row, times[ours.name], strict=True)
        return [f"{figure(theirs)} ({figure(theirs / own)}x)" for theirs, own in pairs]

    print_table(
        f"paillier: {KEY_BITS} bits, CPU ms (over ours). Our decryption is a committee of "
        f"{len(MEMBERS)}'s; our encryption table took {ours.table_s:.2f} s to build",
        (
            "",
            *(f"X^T d, {n:,} x {FEATURES}" for n in (RECORDS, FEW_RECORDS)),
            "One encryption",
            "One decryption",
        ),
        ([name, *cells(row)] for name, row in times.items()),
    )
