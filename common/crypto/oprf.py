"""An oblivious PRF, H2(x, k * H1(x)), on Curve25519, with X25519's ladder for each multiplication.

The key's holder evaluates blinded points and learns nothing of x. The asker learns one output for
each point and nothing of k. The ladder takes any 32 bytes for a point, so this rests on four facts:

- H1 is Elligator 2 (RFC 9380), which always lands on the curve. A bare hash would land on the twist
  half of the time, and blinding would not hide which: that is a bit of every identifier. One map
  reaches only half of the points. But it can be inverted, so any random point can stand in for a
  hash at the second try, on average, and an attack on these points would be one on all.
- X25519 makes each scalar a multiple of 8, the cofactor. So every product lies in the subgroup of
  prime order, and a point with a part of small order shows nothing of k.
- Each identifier has a blinding factor of its own. Up to sign, which a point here does not carry,
  X25519's scalars are within 2^-125 of uniform. So a blinded point is uniform whatever the
  identifier, even to someone who can take logarithms.
- A point on the twist is refused, so that k is never used in a second group.
"""

import hashlib
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import gmpy2
from gmpy2 import mpz
from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base
from nacl.exceptions import CryptoError

from common.sequences import chunks

POINT_BYTES = 32
POINTS_PER_RUN = 64

# From RFC 7748: the curve is v^2 = u^3 + A u^2 + u.
_PRIME = mpz(2**255 - 19)
_A = mpz(486662)
_ORDER = mpz(2**252 + 0x14DEF9DEA2F79CD65812631A5CF5D3ED)
_COFACTOR = 8
_FIXED_BIT = mpz(2**254)
_FREE_BITS = _FIXED_BIT - _COFACTOR


def random_scalar() -> bytes:
    return secrets.token_bytes(32)


def _inverse(scalar: bytes) -> bytes:
    """A scalar that undoes this one. Of the two, which differ in sign, X25519 keeps the larger."""
    as_used = mpz.from_bytes(scalar, "little") & _FREE_BITS | _FIXED_BIT
    eighth = gmpy2.invert(_COFACTOR * as_used, _ORDER)
    inverse: bytes = (_COFACTOR * max(eighth, _ORDER - eighth)).to_bytes(32, "little")
    return inverse


def _is_on_curve(u: mpz) -> bool:
    return bool(gmpy2.jacobi(((u + _A) * u + 1) * u, _PRIME) == 1)


def _elligator(element: mpz) -> bytes:
    u = -_A * gmpy2.invert(2 * element * element + 1, _PRIME) % _PRIME
    point: bytes = (u if _is_on_curve(u) else (-u - _A) % _PRIME).to_bytes(POINT_BYTES, "little")
    return point


def _hash_to_point(identifier: bytes) -> bytes:
    digest = hashlib.sha512(b"cloudletchain oprf point\0" + identifier).digest()
    return _elligator(mpz.from_bytes(digest) % _PRIME)


def _multiply_received(scalar: bytes, point: bytes) -> bytes:
    u = mpz.from_bytes(point, "little")
    if len(point) == POINT_BYTES and u < _PRIME and _is_on_curve(u):
        try:
            return crypto_scalarmult(scalar, point)
        except CryptoError:
            raise ValueError("a point of small order") from None
    raise ValueError("not a point of the curve")


def _output(identifier: bytes, point: bytes) -> bytes:
    return hashlib.sha512(b"cloudletchain oprf output\0" + point + identifier).digest()


def blind(identifier: bytes) -> tuple[bytes, bytes]:
    """The secret blinding factor, and the point to send."""
    factor = random_scalar()
    return factor, crypto_scalarmult(factor, _hash_to_point(identifier))


def padding_point() -> bytes:
    """A uniform point of the subgroup, which is what every blinded identifier looks like."""
    return crypto_scalarmult_base(random_scalar())


def _evaluate_run(key: bytes, points: bytes) -> bytes:
    evaluated = bytearray(len(points))
    for at in range(0, len(points), POINT_BYTES):
        place = slice(at, at + POINT_BYTES)
        with suppress(ValueError):
            evaluated[place] = _multiply_received(key, points[place])
    return bytes(evaluated)


def evaluate(key: bytes, points: bytes) -> bytes:
    """Evaluate concatenated points. One that is refused comes back as zeros, and spoils no other.

    This is most of a round's work, and libsodium runs without the GIL, so it takes every core.
    """
    size = POINTS_PER_RUN * POINT_BYTES
    if len(points) <= size:
        return _evaluate_run(key, points)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return b"".join(pool.map(partial(_evaluate_run, key), chunks(points, size)))


def unblind(identifier: bytes, factor: bytes, evaluated: bytes) -> bytes:
    """Raises ValueError for a point that is off the curve, or of small order."""
    return _output(identifier, _multiply_received(_inverse(factor), evaluated))


def evaluate_directly(key: bytes, identifier: bytes) -> bytes:
    """What `unblind` gives the asker, computed by the key's holder alone."""
    return _output(identifier, crypto_scalarmult(key, _hash_to_point(identifier)))
