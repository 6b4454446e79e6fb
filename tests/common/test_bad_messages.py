"""A forged, replayed, oversized or malformed message is dropped, counted and logged."""

import msgspec
import pytest
from msgspec.structs import replace

from common import wire
from common.core import LOGGED_DROPS_PER_MINUTE
from common.identity import Identity
from common.ledger.messages import SyncRequest
from common.messages import ListReply, ListRequest
from tests.support.federation import NOON, Bench, signed

REQUEST = ListRequest("zone-1", "cloudlet-1", "a" * 32)


@pytest.fixture
def cloudlet(founding):
    return Bench(founding, "cloudlet-1")


def with_envelope(payload, **changes):
    return msgspec.msgpack.encode(
        replace(msgspec.msgpack.decode(payload, type=wire.Envelope), **changes)
    )


def bad_messages(founding):
    federation = founding.federation
    topic, good = signed(founding, "vehicle-01", REQUEST, NOON)
    body, at_us = msgspec.msgpack.encode(REQUEST), int(NOON * 1e6)
    car, other = founding.identities["vehicle-01"], federation.id[:16] + "0" * 48
    return {
        "a stranger": (
            "forged",
            topic,
            wire.sign(federation.id, Identity.generate("x"), topic, body, at_us),
        ),
        "a claimed name": (
            "forged",
            topic,
            wire.sign(federation.id, Identity.generate(car.id), topic, body, at_us),
        ),
        "the wrong role": ("forged", *signed(founding, "station-1", REQUEST, NOON)),
        "another federation": ("forged", topic, wire.sign(other, car, topic, body, at_us)),
        "a changed time": ("forged", topic, with_envelope(good, sent_at_us=at_us + 1)),
        "a changed body": (
            "forged",
            topic,
            with_envelope(good, body=body.replace(b"aaaa", b"bbbb")),
        ),
        "another topic": ("replayed", topic.replace("vehicle-01", "vehicle-02"), good),
        "from before the start": ("stale", *signed(founding, "vehicle-01", REQUEST, NOON - 1)),
        "from the future": ("stale", *signed(founding, "vehicle-01", REQUEST, NOON + 61)),
        "too large": ("oversized", topic, good + bytes(1024)),
        "empty": ("malformed", topic, b""),
        "cut short": ("malformed", topic, good[:-1]),
        "deeply nested": (
            "malformed",
            topic,
            with_envelope(good, body=b"\x81\xa1x" + b"\x91" * 800),
        ),
        "a later version": ("malformed", topic, with_envelope(good, version=2)),
        "a wildcard": (
            "malformed",
            *signed(founding, "vehicle-01", replace(REQUEST, reply_to="#"), NOON),
        ),
        "an unknown kind": ("unexpected", "cloudletchain/x/y/z", good),
        "an unknown zone": (
            "unexpected",
            *signed(founding, "vehicle-01", replace(REQUEST, zone="z"), NOON),
        ),
    }


def test_each_is_dropped_counted_and_logged_and_the_next_good_one_is_served(founding, caplog):
    for name, (reason, topic, payload) in bad_messages(founding).items():
        cloudlet = Bench(founding, "cloudlet-1")
        caplog.clear()
        cloudlet.deliver(topic, payload)
        assert (cloudlet.core.dropped, cloudlet.take(ListReply)) == ({reason: 1}, []), name
        assert f"as {reason}" in caplog.text, name
        cloudlet.receive("vehicle-01", REQUEST)
        assert len(cloudlet.take(ListReply)) == 1, name


def test_a_replay_is_never_served_even_later_or_after_a_restart(founding, cloudlet):
    message = signed(founding, "vehicle-01", REQUEST, NOON)
    cloudlet.deliver(*message)
    cloudlet.deliver(*message)
    cloudlet.deliver(*message, retained=True)
    cloudlet.tick(13)
    cloudlet.deliver(*message)
    assert len(cloudlet.take(ListReply)) == 1
    assert cloudlet.core.dropped == {"replayed": 2, "stale": 1}
    cloudlet.now = NOON + 1
    cloudlet.restart()
    cloudlet.deliver(*message)
    assert cloudlet.take(ListReply) == []


def test_a_daemon_that_started_with_a_fast_clock_hears_again_once_it_is_set_right(founding):
    cloudlet = Bench(founding, "cloudlet-1", NOON + 3600)
    cloudlet.now = NOON
    cloudlet.tick()
    cloudlet.receive("vehicle-01", REQUEST)
    assert len(cloudlet.take(ListReply)) == 1


def test_a_prompt_request_moves_no_duty_even_at_a_member_that_does_not_serve_it(founding):
    """What follows a prompt request is sent without waiting for the disk."""
    car = Bench(founding, "vehicle-02")
    car.now = car.core.alarm_at
    car.receive("vehicle-01", REQUEST)
    assert (car.core.dropped, car.packets) == ({"unexpected": 1}, [])
    car.wait(0)
    assert car.take(SyncRequest)


def test_no_single_changed_byte_gets_through(founding, cloudlet):
    topic, good = signed(founding, "vehicle-01", REQUEST, NOON)
    for at in range(len(good)):
        cloudlet.deliver(topic, good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
    assert (cloudlet.core.dropped.total(), cloudlet.take(ListReply)) == (len(good), [])


def test_a_flood_is_counted_in_full_and_logged_in_part(cloudlet, caplog):
    for _ in range(500):
        cloudlet.deliver("junk", b"junk")
    assert (cloudlet.core.dropped.total(), len(caplog.records)) == (500, LOGGED_DROPS_PER_MINUTE)
