"""What the targets that drive real cores share."""

from functools import cache

import msgspec

from common import wire
from common.errors import BadMessageError
from common.kinds import MESSAGE_KINDS
from firmware_sim.town import generate_town
from tests.support.federation import small_founding

# The fewest cars that make a cohort.
TOWN = generate_town(seed=4, days=14, cars=5, chargers=2, forecourts=1)


@cache
def founding():
    return small_founding(TOWN)


def require_sound(bench):
    """Whatever a core has been told, it goes on, sends what others can read, and starts again."""
    bench.wait(2)
    bench.tick()
    msgspec.json.encode(bench.core.status())
    for packet in bench.packets:
        try:
            wire.unpack(MESSAGE_KINDS[wire.kind_of(packet.topic)], packet.payload)
        except BadMessageError as error:
            raise AssertionError(f"it sent a bad {wire.kind_of(packet.topic)}") from error
    bench.restart()


def require_valid(record):
    """msgspec checks a field's bounds only on decoding."""
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=type(record)) == record
