"""A TCP proxy in front of a broker that keeps every byte, in both directions, by client."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

PUBLISH, SUBSCRIBE = 3, 8


def _packets(stream):
    """MQTT 3.1.1, section 2.2: a type and flags, a variable-length size, then the rest."""
    at = 0
    while at < len(stream):
        first, size, shift = stream[at], 0, 0
        while True:
            at += 1
            size |= (stream[at] & 127) << shift
            shift += 7
            if stream[at] < 128:
                break
        yield first >> 4, first & 15, bytes(stream[at + 1 : at + 1 + size])
        at += 1 + size


def _text(body):
    end = 2 + int.from_bytes(body[:2])
    return body[2:end].decode(), body[end:]


def publishes(stream):
    for kind, flags, body in _packets(stream):
        if kind == PUBLISH:
            topic, rest = _text(body)
            yield topic, rest[2:] if flags & 6 else rest


@dataclass
class Connection:
    sent: bytearray = field(default_factory=bytearray)
    received: bytearray = field(default_factory=bytearray)

    @property
    def member(self):
        _, _, connect = next(_packets(self.sent))
        return _text(connect[10:])[0].split("-", 1)[1]

    def subscriptions(self):
        for kind, _, body in _packets(self.sent):
            rest = body[2:] if kind == SUBSCRIBE else b""
            while rest:
                topic, rest = _text(rest)
                rest = rest[1:]
                yield topic


@asynccontextmanager
async def tapped(broker):
    connections = []

    async def pump(reader, writer, record):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                record += data
                writer.write(data)
                await writer.drain()
        writer.close()

    async def accept(from_client, to_client):
        connections.append(connection := Connection())
        from_broker, to_broker = await asyncio.open_connection(broker.host, broker.port)
        await asyncio.gather(
            pump(from_client, to_broker, connection.sent),
            pump(from_broker, to_client, connection.received),
        )

    async with await asyncio.start_server(accept, broker.host, 0) as server:
        yield replace(broker, port=server.sockets[0].getsockname()[1]), connections
