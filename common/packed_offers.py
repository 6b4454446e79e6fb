"""Signed offers, deflated for a car, which pays for its data.

An offer differs from its station's last by little but its signature. So a change is deflated with
the offers that it replaces as the dictionary, and comes out with every byte as it was signed.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from common.errors import BadMessageError
from common.messages import MAX_LIST_BYTES, TAG_BYTES
from common.zones import MAX_STATIONS

# No header and no checksum: signatures do that.
_RAW = -zlib.MAX_WBITS
_DECODER = msgspec.msgpack.Decoder(Annotated[tuple[bytes, ...], Meta(max_length=MAX_STATIONS)])


def tag_of(offer: bytes) -> bytes:
    """Tells apart the offers in a list, by the end of each one's signature."""
    return offer[-TAG_BYTES:]


def pack(offers: Sequence[bytes], replaced: Iterable[bytes] = ()) -> bytes:
    deflater = zlib.compressobj(wbits=_RAW, zdict=b"".join(replaced))
    return deflater.compress(msgspec.msgpack.encode(offers)) + deflater.flush()


def unpack(packed: bytes, replaced: Iterable[bytes] = ()) -> tuple[bytes, ...]:
    """Raises BadMessageError."""
    inflater = zlib.decompressobj(_RAW, b"".join(replaced))
    try:
        offers: tuple[bytes, ...] = _DECODER.decode(inflater.decompress(packed, MAX_LIST_BYTES))
    except (zlib.error, ValueError):
        raise BadMessageError("malformed", "its offers do not unpack") from None
    return offers
