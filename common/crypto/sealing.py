"""Sealing to a public key with HPKE (RFC 9180). A sealed message does not name its recipient."""

from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

OVERHEAD_BYTES = 48
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def seal(recipient: bytes, plaintext: bytes, context: bytes) -> bytes:
    return _SUITE.encrypt(plaintext, X25519PublicKey.from_public_bytes(recipient), info=context)


# The pool tries each waiting enrolment again after every block.
@lru_cache(maxsize=65_536)
def can_seal_to(recipient: bytes) -> bool:
    """Not to a point of low order, with which no secret can be agreed."""
    try:
        seal(recipient, b"", b"")
    except ValueError:
        return False
    return True


def decoy(plaintext_bytes: int) -> bytes:
    """Sealed to a key that nobody holds. Random bytes would not look like a curve point."""
    nobody = X25519PrivateKey.generate().public_key().public_bytes_raw()
    return seal(nobody, bytes(plaintext_bytes), b"")


def unseal(key: X25519PrivateKey, sealed: bytes, context: bytes) -> bytes | None:
    """None if it was sealed to another key or context."""
    try:
        return _SUITE.decrypt(sealed, key, info=context)
    except InvalidTag:
        return None
