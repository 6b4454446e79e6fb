"""Sealed receipts, and the identifiers that open them.

A car and a station never see quite the same start time or amount. So the car asks for the one
bucket that its own readings fall in, and the station locks the receipt under every bucket that
those readings could fall in. A sealed receipt is a fixed number of *locks*, then the body; a lock
is a tag and the body's key, both derived from one identifier's oblivious PRF.
"""

import hashlib
import math
import secrets
from collections.abc import Iterable, Sequence

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV, ChaCha20Poly1305

CLOCK_DRIFT_S = 60.0
# What reaches the battery or tank, as a share of what the station's meter shows.
DELIVERED_SHARE = (0.84, 1.03)
# Each bucket is as wide as the uncertainty, which therefore spans two at the most.
TIME_BUCKET_S = 2 * CLOCK_DRIFT_S
AMOUNT_BUCKET_RATIO = 1.25
LOCKS = 4

_TAG_BYTES = 16
_MAC_BYTES = 16
_LOCK_BYTES = _TAG_BYTES + 32 + _MAC_BYTES
# A body key seals one plaintext only.
_NONCE = bytes(12)

# By tag: the part of a batch, the index in that part, the sealed receipt, and the lock's offset.
Locks = dict[bytes, tuple[int, int, bytes, int]]


def visit_identifier(station: str, started_at: float, amount: float) -> bytes:
    time_bucket = math.floor(started_at / TIME_BUCKET_S)
    amount_bucket = math.floor(math.log(amount, AMOUNT_BUCKET_RATIO))
    return msgspec.msgpack.encode((station, time_bucket, amount_bucket))


def possible_identifiers(station: str, started_at: float, metered_amount: float) -> set[bytes]:
    first = math.floor((started_at - CLOCK_DRIFT_S) / TIME_BUCKET_S)
    return {
        visit_identifier(station, bucket * TIME_BUCKET_S, metered_amount * share)
        for bucket in (first, first + 1)
        for share in DELIVERED_SHARE
    }


def sealed_bytes(body_bytes: int) -> int:
    return LOCKS * _LOCK_BYTES + body_bytes + _MAC_BYTES


def _tag_and_cipher(prf_output: bytes, period: int) -> tuple[bytes, AESSIV]:
    """SIV needs no nonce, so a period can safely be posted again with new body keys."""
    derived = hashlib.sha384(prf_output + period.to_bytes(8)).digest()
    return derived[:_TAG_BYTES], AESSIV(derived[_TAG_BYTES:])


def seal_receipt(body: bytes, prf_outputs: Sequence[bytes], period: int) -> bytes:
    """Indistinguishable from random bytes without one of the PRF outputs."""
    key = ChaCha20Poly1305.generate_key()
    locks = [secrets.token_bytes(_LOCK_BYTES) for _ in range(LOCKS - len(prf_outputs))]
    for output in prf_outputs:
        tag, cipher = _tag_and_cipher(output, period)
        locks.append(tag + cipher.encrypt(key, None))
    secrets.SystemRandom().shuffle(locks)
    return b"".join(locks) + ChaCha20Poly1305(key).encrypt(_NONCE, body, None)


def locks_on(sealed: Iterable[bytes], part: int) -> Locks:
    return {
        receipt[at : at + _TAG_BYTES]: (part, index, receipt, at)
        for index, receipt in enumerate(sealed)
        for at in range(0, LOCKS * _LOCK_BYTES, _LOCK_BYTES)
    }


def open_receipt(locks: Locks, prf_output: bytes, period: int) -> tuple[int, int, bytes] | None:
    """The part, index and body of the receipt that this output unlocks, if there is one."""
    tag, cipher = _tag_and_cipher(prf_output, period)
    if tag not in locks:
        return None
    part, index, receipt, at = locks[tag]
    try:
        key = cipher.decrypt(receipt[at + _TAG_BYTES : at + _LOCK_BYTES], None)
        body = ChaCha20Poly1305(key).decrypt(_NONCE, receipt[LOCKS * _LOCK_BYTES :], None)
    except (InvalidTag, ValueError):
        return None
    return part, index, body
