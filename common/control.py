"""The control socket: how programs on the same machine talk to a daemon.

One JSON request per line, one JSON reply per line: `{"ok": ...}` or `{"error": "..."}`. It is a
Unix socket that only the daemon's own user can open, because replies tell where the car is.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from common.config import explain
from common.errors import InputError
from common.site import Record

MAX_REQUEST_BYTES = 64 * 1024
REPLY_TIMEOUT_S = 30.0
# The longest that a request may ask to be kept waiting.
MAX_WAIT_S = 60.0

Answer = Callable[[Any], Awaitable[object]]


class Request(Record, frozen=True, kw_only=True, tag_field="type"):
    pass


class Status(Request, frozen=True, tag="status"):
    pass


def decode_request(text: bytes, request_type: Any, what: str = "request") -> Any:
    try:
        return msgspec.json.decode(text, type=request_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise explain(f"bad {what}", error) from None


async def _reply(line: bytes, request_type: Any, answer: Answer) -> dict[str, object]:
    try:
        return {"ok": await answer(decode_request(line, request_type))}
    except InputError as error:
        return {"error": str(error)}


@asynccontextmanager
async def serve(path: Path, request_type: Any, answer: Answer) -> AsyncIterator[None]:
    """A fault in `answer`, such as a full disk, ends the block instead of one connection."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write(reply: object) -> None:
            writer.write(msgspec.json.encode(reply) + b"\n")

        try:
            while line := await _read_line(reader):
                write(await _reply(line, request_type, answer))
                await writer.drain()
        except InputError as error:
            write({"error": str(error)})
        except ConnectionError:
            pass
        except Exception:
            is_closing.set()
            raise
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A connection can be under way as the daemon fails or stops.
        if is_closing.is_set():
            writer.close()
            return
        conversations.add(task := tasks.create_task(converse(reader, writer)))
        task.add_done_callback(conversations.discard)

    conversations: set[asyncio.Task[None]] = set()
    is_closing = asyncio.Event()
    with _listener(path) as listener:
        async with asyncio.TaskGroup() as tasks:
            server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_REQUEST_BYTES)
            try:
                yield
            finally:
                is_closing.set()
                server.close()
                for conversation in conversations:
                    conversation.cancel()


async def _read_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readline()
    except ValueError:
        raise InputError(f"a request is limited to {MAX_REQUEST_BYTES} bytes") from None


@contextmanager
def _listener(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            if path.is_socket():
                path.unlink()
            listener.bind(str(path))
            # Nobody can connect before `listen`, so there is no gap.
            path.chmod(0o600)
        except OSError as error:
            raise InputError(f"{path}: cannot listen: {error.strerror or error}") from None
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def connect(path: Path, wait_s: float = 0.0) -> Iterator[Callable[[bytes], Any]]:
    """Gives a function that sends one encoded request and returns its result."""

    def ask(request: bytes) -> Any:
        try:
            connection.sendall(request.strip() + b"\n")
            reply = msgspec.json.decode(replies.readline())
        except (OSError, msgspec.DecodeError):
            raise InputError(f"{path}: the daemon did not answer") from None
        if "error" in reply:
            raise InputError(reply["error"])
        return reply["ok"]

    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(REPLY_TIMEOUT_S + wait_s)
        try:
            connection.connect(str(path))
        except OSError as error:
            cause = error.strerror or error
            raise InputError(f"{path}: no daemon answers ({cause}); is it running?") from None
        yield ask
