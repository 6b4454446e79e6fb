"""The hash that names a record."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta

DIGEST_BYTES = 32
Digest = Annotated[bytes, Meta(min_length=DIGEST_BYTES, max_length=DIGEST_BYTES)]


def digest_of(*values: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(values)).digest()
