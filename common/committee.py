"""The committee: the cloudlets that share the decryption exponent, and that issue certificates."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import Meta

from common import pki
from common.crypto import sealing, threshold
from common.crypto.paillier import MAX_KEY_BITS, MIN_KEY_BITS, PublicKey, generate_key
from common.digests import Hashed, digest_of
from common.errors import InputError
from common.identity import Identity
from common.members import Id, Key, Member
from common.site import Record

# Replicated sharing needs C(3t+1, t) pieces: 4, 21, then 120.
MAX_FAULTS = 2


class Secrets(Record, frozen=True):
    """What one member is dealt."""

    # Of the decryption exponent, by piece number.
    pieces: dict[int, bytes]
    # The private halves of `Committee.mask_keys`, for the same pieces.
    mask_keys: dict[int, bytes]
    issuer: pki.Credential

    def __repr__(self) -> str:
        return "Secrets(...)"


def _context(epoch: int, modulus: bytes) -> bytes:
    return digest_of("cloudletchain committee", epoch, modulus)


class Committee(Hashed, frozen=True, dict=True):
    epoch: Annotated[int, Meta(ge=1)]
    # How many members may fail or lie.
    faults: Annotated[int, Meta(ge=0, le=MAX_FAULTS)]
    modulus: Annotated[bytes, Meta(min_length=MIN_KEY_BITS // 8, max_length=MAX_KEY_BITS // 8)]
    randomiser_base: bytes
    # One for each piece. Cars seal their masks' seeds to them.
    mask_keys: tuple[Key, ...]
    # Each member's secrets, sealed to it. The order decides who holds which piece.
    sealed: Annotated[dict[Id, bytes], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if len(self.sealed) <= 3 * self.faults:
            raise ValueError("a committee needs more than three members for each fault")
        if len(self.mask_keys) != math.comb(len(self.sealed), self.faults):
            raise ValueError("a committee needs a mask key for each piece")

    @cached_property
    def members(self) -> tuple[str, ...]:
        return tuple(self.sealed)

    @cached_property
    def key(self) -> PublicKey:
        return PublicKey(int.from_bytes(self.modulus), int.from_bytes(self.randomiser_base))

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self)

    def secrets_of(self, identity: Identity) -> Secrets | None:
        if identity.id not in self.sealed:
            return None
        context = _context(self.epoch, self.modulus)
        opened = sealing.unseal(identity.sealing_key, self.sealed[identity.id], context)
        return None if opened is None else msgspec.msgpack.decode(opened, type=Secrets)


def deal_committee(
    cloudlets: Sequence[Member],
    *,
    faults: int,
    epoch: int,
    key_bits: int,
    root: pki.Credential,
    now: float,
) -> Committee:
    """Deal to the first 3t+1 of `cloudlets`. This is the one moment at which the whole key exists.

    With fewer than four no fault is tolerated, and each holds the whole exponent.
    """
    if len(cloudlets) < 4 and faults == 1:
        faults = 0
    if len(cloudlets) <= 3 * faults:
        raise InputError(f"tolerating {faults} faulty cloudlets takes {3 * faults + 1} or more")
    try:
        public, private = generate_key(key_bits)
    except ValueError as error:
        raise InputError(f"--key-bits {key_bits}: {error}") from None
    members = cloudlets[: 3 * faults + 1] if faults else cloudlets
    dealt = threshold.deal(private, [member.id for member in members], faults)
    modulus, issuer = public.n.to_bytes(key_bits // 8), pki.make_issuer(root, epoch, now)

    mask_keys = [X25519PrivateKey.generate() for _ in range(math.comb(len(members), faults))]

    def seal_for(member: Member) -> bytes:
        pieces = {n: piece.to_bytes(key_bits // 8) for n, piece in dealt[member.id].items()}
        held = {number: mask_keys[number].private_bytes_raw() for number in pieces}
        secrets = msgspec.msgpack.encode(Secrets(pieces, held, issuer))
        return sealing.seal(member.sealing_key, secrets, _context(epoch, modulus))

    sealed = {member.id: seal_for(member) for member in members}
    base = public.encode([public.randomiser_base])
    public_keys = tuple(key.public_key().public_bytes_raw() for key in mask_keys)
    return Committee(epoch, faults, modulus, base, public_keys, sealed)
