"""Joins each charger to its back office, on a thread and an event loop of its own.

After the opening request it copies bytes. So frames, fragments, pings and close codes are the two
ends' own, and the relay answers for neither: a back office that is dead looks dead.
"""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from agent.clock import uptime
from agent.inputs.ocpp import handshake, sockets
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.tap import Side, Tap
from common.tasks import race

# For the charger's request, and again for the back office's answer.
OPENING_TIMEOUT_S = 20.0
PROBE_TIMEOUT_S = 2.0
CHUNK_BYTES = 256 * 1024
_BROKEN = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError)

log = logging.getLogger("cloudletchain.ocpp")


class _Peer(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


async def _copy(source: _Peer, sink: _Peer, side: Side, tap: Tap | None = None) -> None:
    while data := await source.reader.read(CHUNK_BYTES):
        arrived_at = uptime()
        sink.writer.write(data)
        if tap is not None:
            tap.hear(side, data, arrived_at)
        await sink.writer.drain()


class Relay:
    def __init__(self, config: OcppInput, inbox: Inbox) -> None:
        self._config, self._inbox = config, inbox
        self._host = urlsplit(config.back_office).netloc
        self._listener_tls = sockets.listener_tls(config)
        self._back_office_tls = sockets.back_office_tls(config)
        self._connections: set[asyncio.Task[None]] = set()
        self._trouble: str | None = None
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="ocpp-relay")

    @contextmanager
    def running(self) -> Iterator["Relay"]:
        with sockets.listen(self._config) as self._listener:
            self._thread.start()
            try:
                self._loop.result()
                yield self
            finally:
                self.stop()

    def stop(self) -> None:
        """Returns once every connection is closed, and nothing more will reach the inbox."""
        if self._thread.is_alive():
            self._loop.result().call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def is_turning(self) -> bool:
        turned = threading.Event()
        self._loop.result().call_soon_threadsafe(turned.set)
        return turned.wait(PROBE_TIMEOUT_S)

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except Exception as error:
            self._loop.set_exception(error)

    async def _serve(self) -> None:
        server = await asyncio.start_server(
            self._accept,
            sock=self._listener,
            limit=handshake.MAX_HEAD_BYTES,
            ssl=self._listener_tls,
            ssl_handshake_timeout=OPENING_TIMEOUT_S if self._listener_tls else None,
        )
        self._loop.set_result(asyncio.get_running_loop())
        await self._stopping.wait()
        server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= self._config.max_connections:
            self._note("too_many_connections", "refused a connection, at `max_connections`")
            writer.write(handshake.refusal(HTTPStatus.SERVICE_UNAVAILABLE))
            writer.close()
            return
        task = asyncio.create_task(self._attend(_Peer(reader, writer)))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _attend(self, charger: _Peer) -> None:
        with suppress(*_BROKEN), ExitStack() as stack:
            sockets.watch_for_silence(charger.writer.get_extra_info("socket"))
            async with asyncio.timeout(OPENING_TIMEOUT_S):
                head = await charger.reader.readuntil(handshake.END_OF_HEAD)
            if (opening := handshake.read_opening(head, self._host)) is None:
                self._note("bad_request", "refused a request that is not for a WebSocket")
                charger.writer.write(handshake.refusal(HTTPStatus.BAD_REQUEST))
                return
            try:
                back_office, answer = await self._ask_back_office(opening.request, stack)
            except _BROKEN as error:
                self._note_unreachable(error)
                charger.writer.write(handshake.refusal(HTTPStatus.BAD_GATEWAY))
                return
            self._note_reached()
            opened_at = uptime()
            charger.writer.write(answer)
            if (status := handshake.status_of(answer)) == HTTPStatus.SWITCHING_PROTOCOLS:
                await self._join(opening.charger, charger, back_office, opened_at)
                return
            self._note("refused", f"the back office refused {opening.charger!r} with {status}")
            # The refusal's body. Nothing more from the charger goes on.
            async with asyncio.timeout(OPENING_TIMEOUT_S):
                await race(_copy(back_office, charger, "back office"), charger.reader.read(1))

    async def _ask_back_office(self, request: bytes, stack: ExitStack) -> tuple[_Peer, bytes]:
        async with asyncio.timeout(OPENING_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(
                *self._config.back_office_at,
                ssl=self._back_office_tls,
                limit=handshake.MAX_HEAD_BYTES,
                happy_eyeballs_delay=0.25,
            )
            stack.enter_context(closing(writer))
            sockets.watch_for_silence(writer.get_extra_info("socket"))
            writer.write(request)
            return _Peer(reader, writer), await reader.readuntil(handshake.END_OF_HEAD)

    async def _join(self, name: str, charger: _Peer, back_office: _Peer, opened_at: float) -> None:
        """Until either side ends, which ends the other."""
        tap = Tap(name, self._inbox, opened_at)
        self._inbox.count_connection(name, +1)
        try:
            await race(
                _copy(charger, back_office, "charger", tap),
                _copy(back_office, charger, "back office", tap),
            )
        finally:
            self._inbox.count_connection(name, -1)

    def _note(self, reason: str, text: str) -> None:
        # Ever more rarely, as a charger tries again for as long as it is refused.
        if (count := self._inbox.count_fault(reason)).bit_count() == 1:
            log.warning("%s (%d so far)", text, count)

    def _note_unreachable(self, error: Exception) -> None:
        self._inbox.count_fault("back_office_unreachable")
        cause = getattr(error, "strerror", None) or "it gave no answer"
        if isinstance(error, ConnectionRefusedError):
            cause = "it refuses connections"
        if cause != self._trouble:
            log.warning("refusing chargers, as %s cannot be reached: %s", self._host, cause)
        self._trouble = cause

    def _note_reached(self) -> None:
        if self._trouble is not None:
            log.info("%s answers again", self._host)
        self._trouble = None
