"""Frames, envelopes and payloads, however odd."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from agent.inputs.ocpp.frames import MAX_MESSAGE_BYTES, FrameReader
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.meters import as_stamp, read_meter
from agent.inputs.ocpp.reports import UnreadableError, read_report
from agent.inputs.ocpp.tap import MAX_PENDING_CALLS, Tap
from tests.agent.inputs.ocpp.site_bench import (
    SiteBench,
    event,
    meter,
    start,
    status,
    stop,
    text_frame,
)


@pytest.mark.parametrize(
    ("samples", "wh"),
    [
        ([{"value": "1500"}], [1500]),
        ([{"value": "1.5", "unit": "kWh", "measurand": "Energy.Active.Import.Register"}], [1500]),
        ([{"value": 15, "unitOfMeasure": {"multiplier": 2}}], [1500]),
        ([{"value": 1500, "unitOfMeasure": {"unit": "KWH", "multiplier": -3}}], [1500]),
        ([{"value": "500", "phase": phase} for phase in ("L1", "L2-N", "L3", "N")], [1500]),
        ([{"value": "700", "phase": "L1"}, {"value": "1500"}], [1500]),
        ([{"value": "1600", "location": "Inlet"}, {"value": "1500"}], [1500]),
        ([{"value": "9", "measurand": "Vendor.Humidity"}, {"value": "1500"}, None], [1500]),
        ([{"value": "80", "measurand": "SoC"}, {"value": "7", "unit": "W"}], []),
        ([{"value": "1500", "format": "SignedData"}, {"value": "9", "location": "EV"}], []),
        ([{"value": value} for value in ("NaN", "1e400", "-5", "", True, None)], []),
    ],
)
def test_the_register_is_read_in_wh(samples, wh):
    assert [each.wh for each in read_meter([{"sampledValue": samples}])] == pytest.approx(wh)


@pytest.mark.parametrize(
    "text",
    ["1970-01-01T00:01:00Z", "1970-01-01t00:01:00.000000000z", "1970-01-01 01:01:00+0100"],
)
def test_times_are_read_in_any_spelling(text):
    assert as_stamp(text) == as_stamp("1970-01-01T00:01:00") == 60


def test_text_in_another_encoding_spoils_nothing():
    call = b'[2,"1","StatusNotification",{"status":"Charging","info":"25\xb0C\n"}]'
    assert read_report(call, b'[3,"1",null]').flow == "charging"


@pytest.mark.parametrize("call", [b'[2,"1","StopTransaction",{', b"[" * 100_000, b'[2,"1","x"]'])
def test_broken_json_is_unreadable(call):
    with pytest.raises(UnreadableError):
        read_report(call, b'[3,"1",{}]')


ODD = st.sampled_from(
    [None, True, -1, 0, 2**70, 10**400, 1e308, float("nan"), "", "\ud800", "-1", [], [[]], {}]
) | st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "Ended", "Charging"])
SOUND = [
    *(start(0), status(1, "SuspendedEV"), meter(9, 5000), stop(30, 9000)),
    *(event(40, "Started", 0, "Charging", 0), event(50, "Updated", 1, "Charging", 900)),
    event(60, "Ended", 2, "Idle", 2000),
]


def leaves(value):
    """Each place in it, as its container and key."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from leaves(each)


@given(st.data())
def test_no_value_in_any_field_is_a_fault_of_ours(founding, data):
    site, messages = SiteBench(founding), json.loads(json.dumps(SOUND))
    payloads = [[message[2], *(answer[1] for answer in message[3:])] for message in messages]
    places = [place for each in payloads for payload in each for place in leaves(payload)]
    for index, value in data.draw(st.dictionaries(st.integers(0, len(places) - 1), ODD)).items():
        container, key = places[index]
        container[key] = value
    site.live(*messages)
    assert site.status["faults"].keys() <= {"unreadable"}
    site.restart()
    assert all(0 <= began < ended <= 60 and 0 < kwh < 100 for began, ended, kwh in site.visits)


@given(st.lists(st.lists(st.binary(max_size=300), min_size=1, max_size=3)), st.integers(1, 200))
def test_messages_are_found_however_they_are_cut_up(messages, chunk):
    stream = b"".join(
        Frame(Opcode.CONT if at else Opcode.TEXT, part, at == len(parts) - 1).serialize(mask=True)
        + Frame(Opcode.PING, b"?").serialize(mask=True)
        for parts in messages
        for at, part in enumerate(parts)
    )
    found = []
    reader = FrameReader(found.append, is_masked=True)
    for at in range(0, len(stream), chunk):
        reader.feed(stream[at : at + chunk])
    assert found == [b"".join(parts) for parts in messages]


@pytest.mark.parametrize("is_masked", [True, False])
def test_a_message_that_is_too_large_is_passed_over(is_masked):
    large, found = bytes(MAX_MESSAGE_BYTES), []
    reader = FrameReader(found.append, is_masked=is_masked)
    for frame in (
        *(Frame(Opcode.TEXT, large + b"!", False), Frame(Opcode.CONT, b"rest")),
        *(Frame(Opcode.TEXT, large, False), Frame(Opcode.CONT, b"!")),
        Frame(Opcode.TEXT, large),
    ):
        reader.feed(frame.serialize(mask=is_masked))
    assert found == [None, None, large]


def say(tap, call_id, *answers):
    tap.hear("charger", text_frame([2, call_id, "MeterValues", {}], is_masked=True), 0)
    for answer in answers:
        tap.hear("back office", text_frame(answer, is_masked=False), 0)


def test_an_answer_is_paired_by_its_id_and_not_with_the_back_offices_own_call():
    tap = Tap("cp", inbox := Inbox(), 0)
    say(tap, "a/1", [2, "a/1", "Reset", {}], [3, "other", {}], b' [ 3, "a\\/1", {} ]')
    assert [each.answer for each in inbox.oldest(9)] == [b' [ 3, "a\\/1", {} ]']


def test_pending_calls_and_the_queue_are_bounded():
    tap = Tap("cp", inbox := Inbox(max_bytes=800), 0)
    for number in range(MAX_PENDING_CALLS + 1):
        say(tap, f"lost {number}")
    assert inbox.status()["faults"] == {"unanswered": 1}
    tap = Tap("cp", inbox := Inbox(max_bytes=800), 0)
    for number in range(3):
        say(tap, number, [3, number, {}])
    assert (inbox.status()["faults"], inbox.status()["frames_seen"]) == ({"queue_full": 1}, 1)
    inbox.finish(2)
    assert inbox.status()["frames_seen"] == 6
    say(tap, 3, [3, 3, {}])
    assert inbox.status()["queued"] == 1
