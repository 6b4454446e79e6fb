import pytest

from common import inbox
from common.inbox import FLOOD_SHARES, PENALTY_S, SHARE_MESSAGES, Delivery, Inbox
from common.messages import MIB


def sent_by(sender, payload=b"", kind="upload"):
    address = {"list-request": "zone-1/cloudlet-1/{}", "receipts": "zone-1/0/{}/7"}.get(kind, "{}")
    return Delivery(f"cloudletchain/f/{kind}/{address.format(sender)}", payload, False)


def drained(turns):
    return [turns.take() for _ in range(turns.count)]


@pytest.fixture
def flooders():
    return []


@pytest.fixture
def box(flooders):
    return Inbox(lambda sender: not sender.startswith("cloudlet"), flooders.append)


def test_senders_take_turns_and_each_keeps_its_order(box):
    eager = [sent_by("van-1", bytes([n])) for n in range(3)]
    request = sent_by("van-1", kind="list-request")
    for delivery in (*eager, sent_by("van-2"), request):
        assert box.put(delivery, 0) == 0
    assert drained(box.prompt) == [request]
    assert drained(box.other) == [eager[0], sent_by("van-2"), *eager[1:]]
    assert not box.other
    assert box.other.size_bytes == 0


@pytest.mark.parametrize(
    ("payload", "count"), [(b"", 5000), (bytes(MIB), 100)], ids=["many", "big"]
)
def test_a_flood_costs_only_its_sender_and_is_reported_once(box, flooders, payload, count):
    shed = sum(box.put(sent_by("van-1", payload), 0) for _ in range(count))
    assert box.put(sent_by("van-2"), 0) == 0
    assert box.other.size_bytes <= inbox.SHARE_BYTES
    assert flooders == ["van-1"]
    kept = drained(box.other)
    assert kept[1] == sent_by("van-2")
    assert len(kept) - 1 == count - shed <= SHARE_MESSAGES
    assert box.put(sent_by("van-1"), PENALTY_S) == 0


def test_a_backlog_is_no_flood(box, flooders):
    assert sum(box.put(sent_by("van-1"), 0) for _ in range(FLOOD_SHARES * SHARE_MESSAGES)) > 0
    assert flooders == []


@pytest.mark.parametrize("burst", [sent_by("cloudlet-2"), sent_by("station-1", kind="receipts")])
def test_cloudlets_and_what_cars_fetch_may_come_in_bursts(box, burst):
    assert sum(box.put(burst, 0) for _ in range(10 * SHARE_MESSAGES)) == 0


def test_a_full_inbox_sheds_from_the_fullest_lanes(box, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_MESSAGES", 100)
    modest = [sent_by(f"van-{n}") for n in range(40)]
    for delivery in (*modest, *[sent_by("cloudlet-2")] * 1000):
        box.put(delivery, 0)
        assert box.other.count <= 100
    assert set(modest) <= set(drained(box.other))
    for n in range(1000):
        box.put(sent_by(f"invented-{n}"), 0)
    assert len(box.other.lanes) <= 100
