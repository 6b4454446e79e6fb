"""A claim: a car's word to one station that it is on the way. It says nothing of who."""

import math
import struct
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from common.crypto import sealing
from common.federation import Federation

TOKEN_BYTES = 16
# A claim outlives the expected arrival by this much.
GRACE_S = 600.0
_FORMAT = struct.Struct(f">{TOKEN_BYTES}sBQH")


class Claim(NamedTuple):
    # Random, and used again only to withdraw this claim.
    token: bytes
    bank: int
    arrives_at: float
    # Zero withdraws the claim.
    service_min: float


def _context(federation: Federation) -> bytes:
    return f"cloudletchain claim {federation.id}".encode()


def rounded(claim: Claim) -> Claim:
    """Coarse enough that it does not give away the car's distance or its battery's state."""
    service_min = min(5 * math.ceil(claim.service_min / 5), 24 * 60)
    return claim._replace(arrives_at=60 * math.ceil(claim.arrives_at / 60), service_min=service_min)


def seal_claim(federation: Federation, station: str, claim: Claim) -> bytes:
    plaintext = _FORMAT.pack(*rounded(claim))
    return sealing.seal(federation.station[station].sealing_key, plaintext, _context(federation))


def decoy_claim() -> bytes:
    return sealing.decoy(_FORMAT.size)


def open_claim(federation: Federation, key: X25519PrivateKey, sealed: bytes) -> Claim | None:
    """None for a decoy, or a claim on another station."""
    plaintext = sealing.unseal(key, sealed, _context(federation))
    return None if plaintext is None else Claim(*_FORMAT.unpack(plaintext))
