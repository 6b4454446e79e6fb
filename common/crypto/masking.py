"""Masks that come off only in a sum, with the committee's replicated sharing.

A device adds one ChaCha20 stream for each piece, and seals each stream's seed to that piece's key.
A piece's holders release only the sum of a cohort's streams. Any `faults` members lack a piece.
"""

import secrets
from collections.abc import Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from numpy.typing import NDArray

from common.crypto import sealing

SEED_BYTES = 32
SEALED_SEED_BYTES = SEED_BYTES + sealing.OVERHEAD_BYTES

# Sums wrap around, modulo 2^32.
Words = NDArray[np.uint32]


def words_of(raw: bytes) -> Words:
    return np.frombuffer(raw, "<u4")


def _stream(seed: bytes, count: int) -> Words:
    # Each seed is used once, so the nonce can be fixed.
    cipher = Cipher(algorithms.ChaCha20(seed, bytes(16)), mode=None)
    return words_of(cipher.encryptor().update(bytes(4 * count)))


def _bound(context: bytes, piece: int) -> bytes:
    return context + piece.to_bytes(1)


def mask(
    values: NDArray[np.int32], piece_keys: Sequence[bytes], context: bytes
) -> tuple[bytes, tuple[bytes, ...]]:
    """The masked values, and a sealed seed for each piece. `context` names the device and round."""
    masked, sealed = values.astype("<u4"), []
    for piece, key in enumerate(piece_keys):
        seed = secrets.token_bytes(SEED_BYTES)
        masked += _stream(seed, len(values))
        sealed.append(sealing.seal(key, seed, _bound(context, piece)))
    return masked.tobytes(), tuple(sealed)


def stream_of(
    key: X25519PrivateKey, piece: int, sealed: bytes, context: bytes, count: int
) -> Words:
    """Zeros if the seed does not open: all its holders find the same, so no round waits on it."""
    seed = sealing.unseal(key, sealed, _bound(context, piece))
    return np.zeros(count, "<u4") if seed is None else _stream(seed, count)


def unmask(total: Words, summed_streams: Iterable[bytes]) -> NDArray[np.int32]:
    for stream in summed_streams:
        total = total - words_of(stream)
    return total.astype(np.int32)
