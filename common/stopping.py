"""What ends a daemon.

SIGTERM and SIGINT are taken once for the whole process. A station with an OCPP relay runs one event
loop after another. A loop that took the signals itself would lose one that came as it failed, and
would leave the process to be killed by the next.
"""

import asyncio
import ctypes
import os
import select
import signal
from functools import cache

_PR_SET_PDEATHSIG = 1
# Looked up now, as a child between fork and exec must not load anything.
_prctl = ctypes.CDLL(None).prctl


class StopSignal:
    """A pipe that stays readable once either signal has come."""

    def __init__(self) -> None:
        self._reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    @property
    def has_come(self) -> bool:
        return bool(select.select([self._reader], [], [], 0)[0])

    async def wait(self) -> None:
        loop, has_come = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._reader, has_come.set)
        try:
            await has_come.wait()
        finally:
            loop.remove_reader(self._reader)


stop_signal = cache(StopSignal)


def end_with_parent() -> None:
    """Has the kernel kill this process when its parent ends, however that happens."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
