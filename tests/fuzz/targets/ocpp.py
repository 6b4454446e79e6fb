"""OCPP: the opening request, WebSocket frames, and whole conversations into a station's core."""

import json

from websockets.frames import Frame, Opcode

from agent.inputs.ocpp import handshake, meters, reports
from agent.inputs.ocpp.duty import OcppDuty
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.tap import Tap
from common.errors import InputError
from tests.agent.inputs.ocpp.site_bench import SiteBench, event, meter, start, status, stop, values
from tests.fuzz.cores import founding, require_sound, require_valid
from tests.fuzz.forms import as_bytes, as_json, as_text
from tests.fuzz.samples import documents
from tests.fuzz.target import Decoder

WORDS = (
    *reports.ACTIONS,
    *reports.FLOWS,
    *reports.EVENT_KINDS,
    *meters.LOCATIONS,
    *meters.PHASES,
    *(reports.BEGIN, reports.END, meters.REGISTER, "BootNotification", "Blocked", "kWh", "-1"),
    *("unit", "unitOfMeasure", "multiplier", "phase", "location", "offline", "evseId", "evse"),
    *("\r\n", "\r\nHost: x", "\r\nSec-WebSocket-Extensions: x", "%2f", "%ff", "?"),
)
_LAST = values(40, "9.5", unit="kWh", phase="L1", context=reports.END)
CONVERSATIONS = documents(
    [
        start(0),
        status(0.1, "Charging"),
        meter(20, 5000),
        status(30, "SuspendedEV"),
        stop(40, 9500, transactionData=[_LAST]),
    ],
    [
        event(0, "Started", 0, "EVConnected", 1000, verdict="Accepted"),
        event(5, "Updated", 1, "Charging", 1000),
        event(45, "Ended", 2, "Idle", 21_000, offline=True),
    ],
    [start(0, error_s=-3600), meter(15, 4000, error_s=-3600), stop(30, 8000, error_s=-3600)],
)
OPENING = b"GET /ocpp/cp%201?a=b HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nAuthorization: Basic"
_PARTS = (
    Frame(Opcode.TEXT, b'[2,"1","StatusNotification",', fin=False),
    Frame(Opcode.PING, b""),
    Frame(Opcode.CONT, b'{"status":"Charging"}]'),
)
FRAMES = b"".join(frame.serialize(mask=True) for frame in _PARTS)


class _Site(SiteBench):
    def _start(self):
        super()._start()
        self.duty.take = self._take

    def _take(self, exchange):
        """The duty would count a bug, and go on."""
        try:
            OcppDuty._take(self.duty, exchange)
        except reports.UnreadableError:
            raise InputError("unreadable") from None

    def _handle(self, event):
        require_valid(event)
        super()._handle(event)


def _messages(content):
    """Each has the minute of its arrival, an action, a payload and perhaps an answer."""
    try:
        for minute, action, payload, *answer in json.loads(content)[:40]:
            if not 0 <= minute < 1e5:
                break
            yield minute, action, payload, *(list(each) for each in answer[:1])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError("not a conversation") from None


def check_conversation(content, _):
    site = _Site(founding())
    for minute, *message in _messages(content):
        site.hear(max(minute, site.minute), *message)
    assert all(0 < amount <= 10_000 for *_, amount in site.visits)
    site.bench.now += site.minute * 60
    require_sound(site.bench)
    site.restart()


def check_frames(content, _):
    """Where the network happens to cut the stream changes nothing."""

    def heard(step):
        tap = Tap("cp", inbox := Inbox(), 0.0)
        for at in range(0, len(content), step):
            tap.hear("charger", content[at : at + step], 1.0)
        tap.hear("back office", Frame(Opcode.TEXT, b'[3,"1",{}]').serialize(mask=False), 1.0)
        return inbox.oldest(1), inbox.status()

    assert heard(len(content) + 1) == heard(7)


def check_opening(content, _):
    head = content.partition(handshake.END_OF_HEAD)[0] + handshake.END_OF_HEAD
    if opening := handshake.read_opening(head, "office"):
        lines = opening.request.lower().splitlines()
        assert [line for line in lines if line.startswith(b"host:")] == [b"host: office"]
        assert lines.index(b"") == len(lines) - 1
        assert not any(line.startswith(b"sec-websocket-extensions:") for line in lines)
        assert len(opening.charger.encode()) <= 4 * handshake.MAX_ID_LENGTH


DECODERS = [
    Decoder(check_conversation, as_json, CONVERSATIONS),
    Decoder(check_frames, as_bytes, [FRAMES]),
    Decoder(check_opening, as_text, [OPENING]),
]
