"""A station's core behind a tap, with the time in the test's hands, and OCPP's messages."""

import json
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace
from websockets.frames import Frame, Opcode

from agent.clock import Clock
from agent.inputs.events import VisitStarted
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.duty import OcppDuty
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.tap import Tap
from common.site import Bank, Product
from tests.support.federation import NOON, Bench

CARD = "DEADBEEF42"
CONFIG = OcppInput("127.0.0.1:9000", "ws://127.0.0.1:9001")
RAPID = Bank(4, (Product("ccs2", 0.6, 50.0), Product("chademo", 0.6, 50.0)))
SLOW = Bank(2, (Product("type2", 0.4, 22.0),))


def text_frame(message, *, is_masked):
    data = message if isinstance(message, bytes) else json.dumps(message).encode()
    return Frame(Opcode.TEXT, data).serialize(mask=is_masked)


class SiteBench:
    """Times are in minutes after noon."""

    def __init__(self, founding, config=CONFIG, banks=(RAPID,)):
        self.config, self.site = config, replace(founding.sites["station-1"], banks=banks)
        self.bench = Bench(founding, "station-1", site=self.site)
        self.minute, self.own_error_s, self.events = 0.0, 0.0, []
        self._ids = count()
        self._start()

    def _start(self):
        context, self.inbox, self.taps = self.bench.core.context, Inbox(), {}
        clock = Clock(context, self._now, lambda: self.minute * 60)
        self.duty = OcppDuty(context, self.config, self.site, self.inbox, clock, self._handle)

    def _now(self):
        return NOON + self.minute * 60 + self.own_error_s

    def _handle(self, event):
        self.bench.core.handle(event, self._now())
        self.events.append(event)

    def restart(self):
        """As after kill -9, which also ends every connection."""
        self.bench.restart()
        self._start()

    def connect(self, minute, charger="cp"):
        self.minute = minute
        self.taps[charger] = Tap(charger, self.inbox, minute * 60)

    def hear(self, minute, action, payload, answer=(3, {}), charger="cp"):
        if charger not in self.taps:
            self.connect(minute, charger)
        self.minute, tap, call_id = minute, self.taps[charger], str(next(self._ids))
        tap.hear("charger", text_frame([2, call_id, action, payload], is_masked=True), minute * 60)
        if answer:
            frame = text_frame([answer[0], call_id, *answer[1:]], is_masked=False)
            tap.hear("back office", frame, minute * 60)
        for exchange in self.inbox.oldest(1):
            self.duty.take(exchange)
            self.inbox.finish(1)
        self.bench.stored += self.bench.core.take_effects().writes

    def live(self, *messages, charger="cp"):
        """Each as it arises."""
        for minute, *message in messages:
            self.hear(minute, *message, charger=charger)

    def late(self, minute, *messages):
        """All at once, on a new connection."""
        self.connect(minute)
        for _, *message in messages:
            self.hear(minute, *message)

    @property
    def status(self):
        return self.duty.status()["ocpp"]

    @property
    def running(self):
        return self.bench.core.status()["running_visits"]

    @property
    def starts(self):
        return [event for event in self.events if isinstance(event, VisitStarted)]

    @property
    def visits(self):
        """The start, end and kWh of those that the core will post a receipt for."""
        started = {event.visit: event.at for event in self.starts}
        ended = [event for event in self.events if getattr(event, "amount", 0)]
        kept = {write.key for write in self.bench.stored if write.table == "visits"}
        assert len(kept) == len(ended) == self.status["visits"]
        assert not self.status["faults"].keys() & {"bug", "event_refused"}
        return [
            (_minute(started[end.visit]), _minute(end.at), round(end.amount, 3)) for end in ended
        ]


def _minute(at):
    return round((at - NOON) / 60, 2)


def stamp(minute, error_s=0):
    return datetime.fromtimestamp(NOON + minute * 60 + error_s, UTC).isoformat()


def start(minute, wh=1000, *, number=7, connector=1, verdict="Accepted", error_s=0):
    call = {"connectorId": connector, "idTag": CARD, "meterStart": wh}
    answer = {"transactionId": number, "idTagInfo": {"status": verdict}}
    return minute, "StartTransaction", call | {"timestamp": stamp(minute, error_s)}, (3, answer)


def values(minute, wh, error_s=0, **more):
    return {"timestamp": stamp(minute, error_s), "sampledValue": [{"value": wh, **more}]}


def meter(minute, wh, *, number=7, connector=1, error_s=0):
    call = {"connectorId": connector, "transactionId": number}
    return minute, "MeterValues", call | {"meterValue": [values(minute, str(wh), error_s)]}


def stop(minute, wh, *, number=7, error_s=0, **more):
    call = {"transactionId": number, "idTag": CARD, "meterStop": wh, **more}
    return minute, "StopTransaction", call | {"timestamp": stamp(minute, error_s)}


def status(minute, word="Available", *, connector=1, error_s=0):
    call = {"connectorId": connector, "errorCode": "NoError", "status": word}
    return minute, "StatusNotification", call | {"timestamp": stamp(minute, error_s)}


def event(minute, kind, sequence, state=None, wh=None, *, name="t", verdict=None, **more):
    """A TransactionEvent. A start names EVSE 1 unless it is told otherwise."""
    context = {"Started": "Transaction.Begin", "Ended": "Transaction.End"}.get(kind, "Other")
    call = {
        "eventType": kind,
        "timestamp": stamp(minute),
        "triggerReason": "Trigger",
        "seqNo": sequence,
        "transactionInfo": {"transactionId": name, "chargingState": state},
        "evse": {"id": 1, "connectorId": 1} if kind == "Started" else None,
        "idToken": {"idToken": CARD, "type": "ISO14443"},
        "meterValue": None if wh is None else [values(minute, wh, context=context)],
    }
    answer = {"idTokenInfo": {"status": verdict}} if verdict else {}
    return minute, "TransactionEvent", call | more, (3, answer)
