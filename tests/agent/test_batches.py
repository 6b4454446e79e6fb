import os
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from agent.vehicle.batches import Batches
from common.messages import Receipts
from common.receipts import seal_receipt, sealed_bytes


def part(number, parts, *bodies):
    """Each body is also the output that opens it."""
    sealed = tuple(seal_receipt(body, [body], 0) for body in bodies)
    return Receipts(0, 1, "zone-1", number, parts, sealed)


@given(st.permutations(range(5)), st.sampled_from(["visited", "other"]), st.integers(0, 6))
def test_when_a_batch_is_whole_shows_nothing_of_what_is_held(order, station, room):
    batches, source = Batches({("visited", 0)}, room * 2 * sealed_bytes(1)), (station, 0)
    for number in order:
        assert (batches.is_whole(source), batches.count(source)) == (False, 0)
        assert batches.open(source, bytes([2 * order[0]])) is None
        for _ in range(2):
            batches.add(station, part(number, 5, bytes([2 * number]), bytes([2 * number + 1])))
    assert (batches.is_whole(source), batches.count(source)) == (True, 10)
    held = order[:room] if station == "visited" else []
    for position in range(10):
        expected = (position, bytes([position])) if position // 2 in held else None
        assert batches.open(source, bytes([position])) == expected


def test_no_station_fills_the_memory_or_crowds_out_another():
    batches = Batches({("endless", 0), ("honest", 0)}, 2_000_000)
    tracemalloc.start()
    for number in range(200):
        for station in ("endless", "never-visited"):
            batches.add(station, part(number, 200, os.urandom(100_000)))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    batches.add("honest", part(0, 1, mine := os.urandom(900_000)))
    assert peak_bytes < 2_000_000
    assert batches.open(("honest", 0), mine) == (0, mine)
