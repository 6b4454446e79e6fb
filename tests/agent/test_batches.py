import os
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from agent.vehicle.batches import Batches
from common.messages import Receipts


def part(number, parts, *sealed):
    return Receipts(0, 1, "zone-1", number, parts, sealed)


@given(st.permutations(range(5)), st.sampled_from(["visited", "other"]), st.integers(0, 6))
def test_when_a_batch_is_whole_shows_nothing_of_what_is_held(order, station, room):
    batches = Batches({("visited", 0)}, room)
    for number in order:
        assert not batches.is_whole((station, 0))
        assert batches.sealed((station, 0)) == []
        for _ in range(2):
            batches.add(station, part(number, 5, bytes([number])))
    assert batches.is_whole((station, 0))
    held = sorted(order[:room]) if station == "visited" else []
    assert batches.sealed((station, 0)) == [bytes([number]) for number in held]


def test_no_station_fills_the_memory_or_crowds_out_another():
    batches = Batches({("endless", 0), ("honest", 0)}, 1_000_000)
    tracemalloc.start()
    for number in range(200):
        for station in ("endless", "never-visited"):
            batches.add(station, part(number, 200, os.urandom(100_000)))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    batches.add("honest", part(0, 1, mine := os.urandom(400_000)))
    assert peak_bytes < 1_000_000
    assert batches.sealed(("honest", 0)) == [mine]
