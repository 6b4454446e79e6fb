"""Turns CAN frames into the quantities that a profile names."""

import copy
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import can
import cantools.database
from cantools.database import Database, DecodeError, Message, Signal
from cantools.database.errors import Error

from agent.inputs.car.profile import CREDIBLE, Profile, Quantity, Source
from common.config import read_file
from common.errors import InputError

MAX_DBC_BYTES = 16 * 1024 * 1024
# ISO-TP's longest. cantools spends memory on every bit that a file says a message has.
MAX_MESSAGE_BYTES = 4095
_MESSAGE_BYTES = re.compile(r"\bBO_\s+\S+\s+\w+\s*:\s*\+?(\d+)")
_SIGNAL_BITS = re.compile(r":\s*\+?(\d+)\s*\|\s*\+?(\d+)\s*@")

# An identifier, and whether it is of the extended kind.
FrameId = tuple[int, bool]


def _require_credible_lengths(path: Path, text: str) -> None:
    for pattern, most in (
        (_MESSAGE_BYTES, MAX_MESSAGE_BYTES),
        (_SIGNAL_BITS, 8 * MAX_MESSAGE_BYTES),
    ):
        for found in pattern.finditer(text):
            if sum(map(float, found.groups())) > most:
                line = text.count("\n", 0, found.start()) + 1
                raise InputError(
                    f"{path}, line {line}: a message of over {MAX_MESSAGE_BYTES} bytes"
                )


def load_dbc(path: Path) -> Database:
    # Names are ASCII, and Latin-1 reads whatever the comments are in.
    text = read_file(path, MAX_DBC_BYTES).removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    _require_credible_lengths(path, text)
    try:
        # Real files have overlapping signals, which matter little as each is decoded alone.
        database = cantools.database.load_string(text, "dbc", strict=False)
    except Error as error:
        raise InputError(f"{path}: not a DBC file: {str(error)[:200]!r}") from None
    assert isinstance(database, Database)
    return database


def _alone(message: Message, signal: Signal) -> Message:
    single = copy.copy(signal)
    single.is_multiplexer, single.multiplexer_signal, single.multiplexer_ids = False, None, None
    return Message(0, message.name, message.length, [single])


def _value(alone: Message, data: bytes) -> float:
    (value,) = alone.decode_simple(data, decode_choices=False, allow_excess=False).values()
    return float(value)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Field:
    quantity: Quantity
    source: Source
    signal: Message
    # The multiplexers above the signal, each with the values under which the signal is there.
    selectors: list[tuple[Message, list[int]]]

    @classmethod
    def of(cls, quantity: Quantity, source: Source, message: Message) -> "_Field":
        signal = below = message.get_signal_by_name(source.signal)
        selectors = []
        for _ in message.signals:
            if below.multiplexer_signal is not None:
                above = message.get_signal_by_name(below.multiplexer_signal)
                selectors.append((_alone(message, above), below.multiplexer_ids or []))
                below = above
        return cls(quantity, source, _alone(message, signal), selectors)

    def read(self, data: bytes) -> float | None:
        if any(_value(selector, data) not in chosen for selector, chosen in self.selectors):
            return None
        value = _value(self.signal, data)
        if any(math.isclose(value, each) for each in self.source.placeholders):
            return None
        return value * self.source.scale + self.source.offset


def _message_with(source: Source, database: Database, path: Path) -> Message:
    found = [
        message
        for message in database.messages
        if source.message in (None, message.name)
        and any(signal.name == source.signal for signal in message.signals)
    ]
    if not found:
        raise InputError(f"{path}: it has no signal {source.signal}, which the profile names")
    if len(found) > 1:
        names = ", ".join(message.name for message in found)
        raise InputError(f"{path}: {source.signal} is in {names}; give the profile a `message`")
    return found[0]


class Decoder:
    def __init__(self, profile: Profile, dbc_file: Path) -> None:
        database = load_dbc(dbc_file)
        self._fields: dict[FrameId, list[_Field]] = {}
        self.bad_frames = 0
        # The current comes last in its frame, as it is taken together with the others.
        for quantity, source in sorted(profile.signals.items(), key=lambda s: s[0] == "current_a"):
            message = _message_with(source, database, dbc_file)
            try:
                field = _Field.of(quantity, source, message)
            except Error as error:
                raise InputError(f"{dbc_file}: {error}") from None
            self._fields.setdefault((message.frame_id, message.is_extended_frame), []).append(field)

    @property
    def frame_ids(self) -> frozenset[FrameId]:
        return frozenset(self._fields)

    def decode(self, frame: can.Message) -> Iterator[tuple[Quantity, float]]:
        """Passes over placeholders, and counts what cannot be right."""
        is_bad, data = frame.is_error_frame, bytes(frame.data)
        fields = self._fields.get((frame.arbitration_id, frame.is_extended_id), [])
        for field in [] if is_bad or frame.is_remote_frame else fields:
            try:
                value = field.read(data)
            except (DecodeError, OverflowError):
                value = math.nan
            low, high = CREDIBLE[field.quantity]
            if value is not None and low <= value <= high:
                yield field.quantity, value
            elif value is not None:
                is_bad = True
        self.bad_frames += is_bad
