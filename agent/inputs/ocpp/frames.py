"""Finds the messages in a copy of one direction of a WebSocket. It never answers."""

from collections.abc import Callable, Generator

from websockets.exceptions import PayloadTooBig
from websockets.frames import DATA_OPCODES, Frame
from websockets.streams import StreamReader

# Enough for the stop of a day's charge with a reading for every minute.
MAX_MESSAGE_BYTES = 512 * 1024
_MASK_BYTES = 4
_SKIP_BYTES = 16 * 1024


class FrameReader:
    """Calls `on_message` for each, with None for one that is too large to keep."""

    def __init__(self, on_message: Callable[[bytes | None], None], *, is_masked: bool) -> None:
        self._stream = StreamReader()
        self._is_masked = is_masked
        self._parser = self._parse(on_message)

    def feed(self, data: bytes) -> None:
        """Raises if these are not frames, and cannot be used after that."""
        self._stream.feed_data(data)
        next(self._parser)

    def _parse(self, on_message: Callable[[bytes | None], None]) -> Generator[None, None, None]:
        message: bytearray | None = bytearray()
        while True:
            yield from self._stream.at_eof()
            # The library does not say whether a frame that it finds too large is a message's last.
            is_last = bool(self._stream.buffer[0] & 0x80)
            try:
                frame = yield from Frame.parse(
                    self._stream.read_exact, mask=self._is_masked, max_size=MAX_MESSAGE_BYTES
                )
            except PayloadTooBig as error:
                yield from self._skip((error.size or 0) + _MASK_BYTES * self._is_masked)
                message = None
            else:
                if frame.opcode not in DATA_OPCODES:
                    continue
                if message is not None and len(message) + len(frame.data) <= MAX_MESSAGE_BYTES:
                    message += frame.data
                else:
                    message = None
            if is_last:
                on_message(None if message is None else bytes(message))
                message = bytearray()

    def _skip(self, count: int) -> Generator[None, None, None]:
        while count:
            count -= len((yield from self._stream.read_exact(min(count, _SKIP_BYTES))))
