"""An oblivious PRF, H2(x, k * H1(x)), in the prime-order subgroup of edwards25519.

The key's holder evaluates blinded points and learns nothing of x. The asker learns one output for
each point and nothing of k. libsodium refuses any point outside the subgroup.
"""

import hashlib
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from common.sequences import chunks

POINT_BYTES = 32
POINTS_PER_RUN = 32


def random_scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(secrets.token_bytes(64))


def _hash_to_point(identifier: bytes) -> bytes:
    # One Elligator map reaches only half the group; the sum of two is uniform.
    digest = hashlib.sha512(b"cloudletchain oprf point\0" + identifier).digest()
    return sodium.crypto_core_ed25519_add(
        sodium.crypto_core_ed25519_from_uniform(digest[:32]),
        sodium.crypto_core_ed25519_from_uniform(digest[32:]),
    )


def _multiply(scalar: bytes, point: bytes) -> bytes:
    try:
        return sodium.crypto_scalarmult_ed25519_noclamp(scalar, point)
    except CryptoError:
        raise ValueError("not a point of the group") from None


def _output(identifier: bytes, point: bytes) -> bytes:
    return hashlib.sha512(b"cloudletchain oprf output\0" + point + identifier).digest()


def blind(identifier: bytes) -> tuple[bytes, bytes]:
    """The secret blinding factor, and the point to send."""
    factor = random_scalar()
    return factor, _multiply(factor, _hash_to_point(identifier))


def padding_point() -> bytes:
    """A uniform point, which is what every blinded identifier looks like."""
    return sodium.crypto_scalarmult_ed25519_base_noclamp(random_scalar())


def _evaluate_run(key: bytes, points: bytes) -> bytes:
    evaluated = bytearray(len(points))
    for at in range(0, len(points), POINT_BYTES):
        with suppress(ValueError):
            evaluated[at : at + POINT_BYTES] = _multiply(key, points[at : at + POINT_BYTES])
    return bytes(evaluated)


def evaluate(key: bytes, points: bytes) -> bytes:
    """Evaluate concatenated points. One outside the group comes back as zeros, and spoils no other.

    This is most of a round's work, and libsodium runs without the GIL, so it takes every core.
    """
    size = POINTS_PER_RUN * POINT_BYTES
    if len(points) <= size:
        return _evaluate_run(key, points)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return b"".join(pool.map(partial(_evaluate_run, key), chunks(points, size)))


def unblind(identifier: bytes, factor: bytes, evaluated: bytes) -> bytes:
    """Raises ValueError for a point outside the group."""
    inverse = sodium.crypto_core_ed25519_scalar_invert(factor)
    return _output(identifier, _multiply(inverse, evaluated))


def evaluate_directly(key: bytes, identifier: bytes) -> bytes:
    """What `unblind` gives the asker, computed by the key's holder alone."""
    return _output(identifier, _multiply(key, _hash_to_point(identifier)))
