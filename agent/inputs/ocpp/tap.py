"""Listens to one connection, after the relay has passed its bytes on, and pairs calls with answers.

Only what the back office has answered is believed: a charger sends the rest again. This runs on the
relay's thread, so it looks at no more of a message than its first few words.
"""

import json
import re
from typing import Literal, NamedTuple

from agent.inputs.ocpp.frames import FrameReader
from agent.inputs.ocpp.inbox import Exchange, Inbox
from agent.inputs.ocpp.reports import ACTIONS

# OCPP allows one at a time, and some chargers send a few.
MAX_PENDING_CALLS = 8
GIVEN_UP_S = 30.0
CALL, ANSWER, ERROR = b"2", b"3", b"4"
_ENVELOPE = re.compile(rb'\s*\[\s*([234])\s*,\s*("(?:[^"\\]|\\.)*"|\d+)\s*,\s*(?:"(\w+)")?')
_ENVELOPE_BYTES = 256

Side = Literal["charger", "back office"]


class _Envelope(NamedTuple):
    kind: bytes
    id: str
    action: str


class _Pending(NamedTuple):
    # None if its action is of no interest.
    call: bytes | None
    at_uptime: float
    pause_s: float
    calm_s: float


def _envelope(message: bytes) -> _Envelope | None:
    if not (found := _ENVELOPE.match(message, 0, _ENVELOPE_BYTES)):
        return None
    try:
        # The two sides may escape one id in different ways.
        return _Envelope(found[1], str(json.loads(found[2])), (found[3] or b"").decode())
    except ValueError:
        return None


class Tap:
    def __init__(self, charger: str, inbox: Inbox, opened_at_uptime: float) -> None:
        self._charger, self._inbox = charger, inbox
        self._now = self._active_at = self._calm_since = opened_at_uptime
        self._pending: dict[str, _Pending] = {}
        self._readers: dict[Side, FrameReader] = {
            "charger": FrameReader(self._from_charger, is_masked=True),
            "back office": FrameReader(self._from_back_office, is_masked=False),
        }

    def hear(self, side: Side, data: bytes, at_uptime: float) -> None:
        """Never raises. After a fault it has lost its place, and hears no more of this side."""
        self._now = at_uptime
        if side in self._readers:
            try:
                self._readers[side].feed(data)
            except Exception:
                del self._readers[side]
                self._inbox.count_fault("unreadable_connection")

    def _open(self, message: bytes | None) -> _Envelope | None:
        envelope = None if message is None else _envelope(message)
        if envelope is None:
            self._inbox.count_fault("oversized" if message is None else "not_ocpp")
        return envelope

    def _from_charger(self, message: bytes | None) -> None:
        envelope = self._open(message)
        if envelope is not None and envelope.kind == CALL:
            if self._pending or envelope.action == "BootNotification":
                self._calm_since = self._now
            self._pending[envelope.id] = _Pending(
                message if envelope.action in ACTIONS else None,
                self._now,
                self._now - self._active_at,
                self._now - self._calm_since,
            )
            if len(self._pending) > MAX_PENDING_CALLS:
                del self._pending[next(iter(self._pending))]
                self._inbox.count_fault("unanswered")
        self._inbox.add_frame()

    def _from_back_office(self, message: bytes | None) -> None:
        envelope, exchange = self._open(message), None
        if message and envelope and envelope.kind != CALL and envelope.id in self._pending:
            call, at_uptime, pause_s, calm_s = self._pending.pop(envelope.id)
            self._forget_calls_before(at_uptime - GIVEN_UP_S)
            self._active_at = self._now
            if envelope.kind == ERROR:
                self._calm_since = self._now
                self._inbox.count_fault("call_error")
            elif call is not None:
                exchange = Exchange(self._charger, call, message, at_uptime, pause_s, calm_s)
        self._inbox.add_frame(exchange)

    def _forget_calls_before(self, at_uptime: float) -> None:
        for call_id, pending in list(self._pending.items()):
            if pending.at_uptime < at_uptime:
                del self._pending[call_id]
                self._inbox.count_fault("unanswered")
