"""A relay on loopback between each member and each broker, which a partition can cut."""

import asyncio
import threading
from contextlib import closing, contextmanager, suppress

from msgspec.structs import replace

CHUNK_BYTES = 65_536


class Links:
    """Its methods are for any thread but that of its loop."""

    def __init__(self, loop):
        self._loop = loop
        self._servers = []
        # By the names at the link's two ends: set while it is whole.
        self._whole = {}
        self._carrying = {}
        self._is_silent = False

    def _run(self, step):
        return asyncio.run_coroutine_threadsafe(step, self._loop).result()

    def add(self, member, owner, broker):
        """The address at which this member is to reach the `owner`'s broker."""
        return self._run(self._add((member, owner), broker))

    def cut(self, side, *, is_silent):
        """Cuts the links that leave this side, and mends all others."""
        self._run(self._cut(side, is_silent))

    async def _add(self, ends, broker):
        def accept(reader, writer):
            if not (self._whole[ends].is_set() or self._is_silent):
                writer.close()
                return
            task = asyncio.create_task(_join(reader, writer, broker, self._whole[ends]))
            self._carrying[task] = ends
            task.add_done_callback(self._carrying.pop)

        self._whole[ends] = asyncio.Event()
        self._whole[ends].set()
        # On the broker's own address, which its certificate names.
        self._servers.append(server := await asyncio.start_server(accept, broker.host, 0))
        return replace(broker, port=server.sockets[0].getsockname()[1])

    async def _cut(self, side, is_silent):
        self._is_silent = is_silent
        for (member, owner), whole in self._whole.items():
            (whole.set if (member in side) == (owner in side) else whole.clear)()
        for task, ends in self._carrying.items():
            if not (is_silent or self._whole[ends].is_set()):
                task.cancel()

    async def _close(self):
        for server in self._servers:
            server.close()
        for task in self._carrying:
            task.cancel()
        await asyncio.gather(*self._carrying, return_exceptions=True)


async def _join(reader, writer, broker, whole):
    with closing(writer), suppress(OSError):
        await whole.wait()
        answers, onward = await asyncio.open_connection(broker.host, broker.port)
        await asyncio.gather(_carry(reader, onward, whole), _carry(answers, writer, whole))


async def _carry(source, sink, whole):
    with closing(sink), suppress(OSError):
        while True:
            chunk = await source.read(CHUNK_BYTES)
            # Nor does the end of the stream cross a partition.
            await whole.wait()
            if not chunk:
                return
            sink.write(chunk)
            await sink.drain()


@contextmanager
def open_links():
    with closing(asyncio.new_event_loop()) as loop:
        (thread := threading.Thread(target=loop.run_forever)).start()
        links = Links(loop)
        try:
            yield links
        finally:
            links._run(links._close())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
