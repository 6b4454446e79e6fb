"""The hash that names a record."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta

from common.site import Record

DIGEST_BYTES = 32
Digest = Annotated[bytes, Meta(min_length=DIGEST_BYTES, max_length=DIGEST_BYTES)]


class Hashed(Record, frozen=True, omit_defaults=True):
    """A record that stored blocks hash. It can gain a field with a default, and keep its digest."""


def digest_of(*values: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(values)).digest()
