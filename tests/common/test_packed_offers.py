import os
import zlib

import msgspec
import pytest

from common.errors import BadMessageError
from common.messages import MAX_LIST_BYTES
from common.packed_offers import pack, unpack


def test_a_change_costs_little_more_than_what_is_new_in_it():
    old = [os.urandom(500) for _ in range(32)]
    new = tuple(each[:-64] + os.urandom(64) for each in old)
    packed = pack(new, old)
    assert unpack(packed, old) == new
    assert len(packed) < 32 * 80
    with pytest.raises(BadMessageError):
        unpack(packed)


@pytest.mark.parametrize(
    "packed",
    [
        b"",
        b"\xff" * 20,
        pack([b"offer" * 50, os.urandom(50)])[:-9],
        pack([b"offer"] * 33),
        pack([bytes(MAX_LIST_BYTES)]),
        zlib.compress(msgspec.msgpack.encode({"offers": 1}), wbits=-15),
    ],
    ids=["empty", "junk", "cut short", "too many", "a bomb", "another shape"],
)
def test_what_is_no_list_of_offers_is_refused(packed):
    with pytest.raises(BadMessageError, match="do not unpack"):
        unpack(packed)
