"""A link with a delay: a TCP relay on loopback that holds every byte for a fixed time, each way."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from common.brokers import Broker
from firmware_sim.broker import LOOPBACK

CHUNK_BYTES = 65_536
# Past this it stops reading, as a full link would.
CHUNKS_IN_FLIGHT = 1024


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay_s: float) -> None:
    """Chunks travel side by side, so the delay is paid once and does not limit the rate."""
    loop = asyncio.get_running_loop()
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(CHUNKS_IN_FLIGHT)

    async def take() -> None:
        with suppress(OSError):
            while chunk := await source.read(CHUNK_BYTES):
                await in_flight.put((loop.time() + delay_s, chunk))
        await in_flight.put((loop.time() + delay_s, b""))

    taking = asyncio.create_task(take())
    try:
        with closing(sink), suppress(OSError):
            while True:
                due_at, chunk = await in_flight.get()
                if (early_s := due_at - loop.time()) > 0:
                    await asyncio.sleep(early_s)
                if not chunk:
                    return
                sink.write(chunk)
                await sink.drain()
    finally:
        taking.cancel()


@asynccontextmanager
async def delayed(broker: Broker, one_way_s: float) -> AsyncIterator[Broker]:
    """Another address for a `broker` that is on loopback."""
    carrying: set[asyncio.Task[None]] = set()

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            answers, onward = await asyncio.open_connection(LOOPBACK, broker.port)
            await asyncio.gather(
                _carry(reader, onward, one_way_s), _carry(answers, writer, one_way_s)
            )

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        carrying.add(task := asyncio.create_task(join(reader, writer)))
        task.add_done_callback(carrying.discard)

    server = await asyncio.start_server(accept, LOOPBACK, 0)
    try:
        yield Broker(LOOPBACK, server.sockets[0].getsockname()[1], uses_tls=False)
    finally:
        server.close()
        for task in carrying:
            task.cancel()
        await asyncio.gather(*carrying, return_exceptions=True)
