"""A claim: a car's word to one station that it is on the way. It says nothing of who."""

import math
import struct
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from common.crypto import sealing
from common.errors import BadMessageError
from common.federation import Federation
from common.messages import SEALED_CLAIM_BYTES
from common.sequences import chunks

TOKEN_BYTES = 16
# A claim outlives the expected arrival by this much.
GRACE_S = 600.0
SERVICE_STEP_MIN = 5
_FORMAT = struct.Struct(f">{TOKEN_BYTES}sBQH")


class Claim(NamedTuple):
    # Random, and used again only to withdraw this claim.
    token: bytes
    bank: int
    arrives_at: float
    # Zero withdraws the claim.
    service_min: float

    def withdrawn(self) -> "Claim":
        return self._replace(service_min=0)

    def has_expired(self, now: float) -> bool:
        return now >= self.arrives_at + GRACE_S


class StationClaim(NamedTuple):
    station: str
    claim: Claim


def _context(federation: Federation) -> bytes:
    return f"cloudletchain claim {federation.id}".encode()


def rounded(claim: Claim) -> Claim:
    """Coarse enough that it does not give away the car's distance or its battery's state."""
    service_min = min(SERVICE_STEP_MIN * math.ceil(claim.service_min / SERVICE_STEP_MIN), 24 * 60)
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


def wrap(federation: Federation, car: str, cloudlet: str, sealed: list[bytes]) -> bytes:
    """Seal a car's claims again, to its relay.

    Otherwise a station that could read the broker would find the claim that it had opened inside
    a message signed by the car.
    """
    relay = federation.roster.cloudlet[cloudlet]
    return sealing.seal(relay.sealing_key, b"".join(sealed), _context(federation) + car.encode())


def unwrap(federation: Federation, key: X25519PrivateKey, car: str, wrapped: bytes) -> list[bytes]:
    joined = sealing.unseal(key, wrapped, _context(federation) + car.encode())
    if joined is None:
        raise BadMessageError("malformed", "it is not sealed to this cloudlet")
    return chunks(joined, SEALED_CLAIM_BYTES)
