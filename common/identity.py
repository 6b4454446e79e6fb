"""A member's secrets, as kept in its key file."""

import secrets
from functools import cached_property
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from common.crypto import oprf
from common.members import Id, Key, Member
from common.site import Record


class Identity(Record, frozen=True, dict=True):
    format: Literal[1]
    id: Id
    signing_seed: Key
    sealing_seed: Key
    # Only a station uses this, to lock its receipts.
    alignment_key: Key

    def __repr__(self) -> str:
        return f"Identity({self.id!r})"

    @classmethod
    def generate(cls, member_id: str) -> "Identity":
        signing, sealing = secrets.token_bytes(32), secrets.token_bytes(32)
        return cls(1, member_id, signing, sealing, oprf.random_scalar())

    @cached_property
    def signing_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.signing_seed)

    @cached_property
    def sealing_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(self.sealing_seed)

    @property
    def public(self) -> Member:
        verify_key, sealing_key = self.signing_key.public_key(), self.sealing_key.public_key()
        return Member(self.id, verify_key.public_bytes_raw(), sealing_key.public_bytes_raw())
