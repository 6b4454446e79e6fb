"""A station's signed answer to one query, which a relay can pass on but not alter."""

import hashlib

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
    covered = _covered(federation, query, evaluated)
    if not federation.station[station].has_signed(covered, signature):
        raise BadMessageError("forged", "a station's evaluation has been altered")
    return evaluated
