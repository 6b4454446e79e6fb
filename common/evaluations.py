"""A station's signed answer to one query, which a relay can pass on but not alter.

It names no station: a car knows whose it is from its place in the zone's order.
"""

import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from common.errors import BadMessageError
from common.federation import Federation
from common.identity import Identity

SIGNATURE_BYTES = 64


def _covered(federation: Federation, query: bytes, evaluated: bytes) -> bytes:
    digests = hashlib.sha256(query).digest() + hashlib.sha256(evaluated).digest()
    return f"cloudletchain evaluation {federation.id}".encode() + digests


def sign_evaluation(
    federation: Federation, station: Identity, query: bytes, evaluated: bytes
) -> bytes:
    return evaluated + station.signing_key.sign(_covered(federation, query, evaluated))


def verify_evaluation(federation: Federation, station: str, query: bytes, signed: bytes) -> bytes:
    """The evaluated points. Raises BadMessageError."""
    evaluated, signature = signed[: len(query)], signed[len(query) :]
    key = Ed25519PublicKey.from_public_bytes(federation.station[station].verify_key)
    try:
        key.verify(signature, _covered(federation, query, evaluated))
    except InvalidSignature:
        raise BadMessageError("forged", "a station's evaluation has been altered") from None
    return evaluated
