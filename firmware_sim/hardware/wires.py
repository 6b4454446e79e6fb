"""Carries a simulated car's frames and sentences to its agent, over TCP."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import can

# For a listener that has stopped reading. As on a real wire, it then misses what is said.
MAX_UNREAD_BYTES = 1 << 20


class Wire:
    """Everyone who connects hears what is sent from then on."""

    def __init__(self) -> None:
        # Bytes that listeners have sent, beyond their greeting.
        self.overheard = 0
        self.address = ""
        self._listeners: set[asyncio.StreamWriter] = set()

    @property
    def has_listener(self) -> bool:
        return bool(self._listeners)

    async def open(self, host: str) -> None:
        self._server = await asyncio.start_server(self._attend, host, 0)
        port = self._server.sockets[0].getsockname()[1]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def close(self) -> None:
        self._server.close()
        for listener in self._listeners:
            listener.close()

    def send(self, data: bytes) -> None:
        for listener in self._listeners:
            is_reading = listener.transport.get_write_buffer_size() < MAX_UNREAD_BYTES
            if is_reading and not listener.is_closing():
                listener.write(data)

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """NMEA has no greeting."""

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
                await self._greet(reader, writer)
                self._listeners.add(writer)
                while said := await reader.read(4096):
                    self.overheard += len(said)
        finally:
            self._listeners.discard(writer)
            writer.close()


class GpsdWire(Wire):
    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b'{"class":"VERSION","proto_major":3,"proto_minor":14}\r\n')
        while not (await reader.readuntil()).startswith(b"?WATCH="):
            pass


class SocketcandWire(Wire):
    """The raw mode of socketcand, which python-can speaks."""

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"< hi >")
        for _ in ("open", "rawmode"):
            await reader.readuntil(b">")
            writer.write(b"< ok >")
        # python-can wants that last answer in a read of its own.
        await asyncio.sleep(0.1)

    def send_frames(self, frames: Iterable[can.Message], now: float) -> None:
        self.send("".join(_spelt(frame, now) for frame in frames).encode())


def _spelt(frame: can.Message, now: float) -> str:
    if frame.is_error_frame:
        return f"< error {frame.arbitration_id:03X} {now:.6f} >"
    digits = 8 if frame.is_extended_id else 3
    return f"< frame {frame.arbitration_id:0{digits}X} {now:.6f} {frame.data.hex().upper()} >"
