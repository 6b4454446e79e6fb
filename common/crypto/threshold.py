"""Paillier decryption by a committee, with replicated sharing.

A ciphertext is (1 + m n) r^n. The dealt exponent, 1/n mod lambda, recovers r modulo n, and anyone
can then strip r^n off. That is cheaper than sharing an exponent that works modulo n^2, and r
proves the result: a wrong root fails the check in `decrypt`.

The exponent is a sum of pieces, one for each set of `faults` members, held by all the others. So
any `faults` members lack a piece between them.
"""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import lcm
from typing import TYPE_CHECKING

import gmpy2
from gmpy2 import mpz

from common.crypto.paillier import PublicKey
from common.sequences import chunks

if TYPE_CHECKING:
    from phe.paillier import PaillierPrivateKey

# Piece number to that piece's share of each ciphertext's root.
Answer = Mapping[int, bytes]


def holders_of_pieces(members: Sequence[str], faults: int) -> list[tuple[str, ...]]:
    return [
        tuple(member for member in members if member not in excluded)
        for excluded in combinations(members, faults)
    ]


def deal(
    key: "PaillierPrivateKey", members: Sequence[str], faults: int
) -> dict[str, dict[int, int]]:
    """Each member's pieces, by piece number."""
    order = lcm(key.p - 1, key.q - 1)
    holders = holders_of_pieces(members, faults)
    pieces = [1 + secrets.randbelow(order - 1) for _ in holders[1:]]
    pieces.append((pow(key.public_key.n, -1, order) - sum(pieces)) % order)
    return {
        member: {number: piece for number, piece in enumerate(pieces) if member in holders[number]}
        for member in members
    }


def answer(key: PublicKey, pieces: Mapping[int, int], ciphertexts: Sequence[mpz]) -> Answer:
    return {
        number: b"".join(
            gmpy2.powmod_sec(ciphertext % key.n, piece, key.n).to_bytes(key.bits // 8)
            for ciphertext in ciphertexts
        )
        for number, piece in pieces.items()
    }


def agreed(
    members: Sequence[str], faults: int, answers: Mapping[str, Answer]
) -> list[bytes] | None:
    """Each piece's share, or None until every piece has `faults` + 1 holders who agree."""
    shares = []
    for number, holders in enumerate(holders_of_pieces(members, faults)):
        votes = Counter(answers[h][number] for h in holders if number in answers.get(h, ()))
        share = next((share for share, count in votes.items() if count > faults), None)
        if share is None:
            return None
        shares.append(share)
    return shares


def combine(
    key: PublicKey, members: Sequence[str], faults: int, answers: Mapping[str, Answer]
) -> list[mpz] | None:
    """The roots, once the holders have agreed."""
    if (shares := agreed(members, faults, answers)) is None:
        return None
    parts = ([mpz.from_bytes(each) for each in chunks(share, key.bits // 8)] for share in shares)
    return [key.add(factors) % key.n for factors in zip(*parts, strict=True)]


def decrypt(key: PublicKey, ciphertext: mpz, root: mpz) -> int:
    """The signed plaintext. Raises ValueError if `root` is not this ciphertext's."""
    # In two steps, as gmpy2 keeps the GIL for a negative exponent.
    inverse = gmpy2.powmod(root, -1, key.n_squared)
    unmasked = ciphertext * gmpy2.powmod(inverse, key.n, key.n_squared) % key.n_squared
    plaintext, remainder = divmod(unmasked, key.n)
    if remainder != 1:
        raise ValueError("the root does not open this ciphertext")
    return int(plaintext - key.n if 2 * plaintext > key.n else plaintext)
