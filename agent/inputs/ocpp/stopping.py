"""SIGTERM and SIGINT, for a process that runs one event loop after another."""

import asyncio
import select
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class StopSignal:
    """SIGTERM or SIGINT, as a socket that stays readable once either has come.

    An event loop that took the signals itself would lose one that came as it failed, and would
    leave the process to be killed by the next.
    """

    def __init__(self, reader: socket.socket) -> None:
        self.reader = reader

    @property
    def has_come(self) -> bool:
        return bool(select.select([self.reader], [], [], 0)[0])

    def call_then(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        def call_once() -> None:
            loop.remove_reader(self.reader)
            callback()

        loop.add_reader(self.reader, call_once)


@contextmanager
def catching_stop() -> Iterator[StopSignal]:
    """Within it, a new loop that asks for a signal is told of the stop, whenever that came."""

    class Loop(asyncio.SelectorEventLoop):
        def add_signal_handler(self, *request: Any) -> None:  # type: ignore[override]
            _, callback, *args = request
            stop.call_then(self, lambda: callback(*args))

    class Policy(asyncio.DefaultEventLoopPolicy):
        def new_event_loop(self) -> asyncio.AbstractEventLoop:
            return Loop()

    with ExitStack() as stack:
        reader, writer = map(stack.enter_context, socket.socketpair())
        writer.setblocking(False)
        stop = StopSignal(reader)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        stack.callback(asyncio.set_event_loop_policy, asyncio.get_event_loop_policy())
        asyncio.set_event_loop_policy(Policy())
        yield stop
