"""Tells systemd that a daemon is ready, that it is still at work, and that it is stopping.

See sd_notify(3) and sd_watchdog_enabled(3). Without systemd all of it does nothing.
"""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

from common.errors import InputError

LOOKS_PER_WATCHDOG = 4


@dataclass(frozen=True)
class Supervisor:
    address: str | None
    watchdog_s: float | None

    @classmethod
    def take_from_environment(cls) -> Self:
        """Leaves nothing there for a child to inherit: Mosquitto would report itself ready."""
        address, watchdog_us, watched = (
            os.environ.pop(name, "") for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
        )
        if watchdog_us and not watchdog_us.isdecimal():
            raise InputError(f"WATCHDOG_USEC={watchdog_us}: it must be a count of microseconds")
        is_watched = watchdog_us and watched in ("", str(os.getpid()))
        return cls(
            # A leading @ stands for the abstract namespace.
            address=f"\0{address[1:]}" if address.startswith("@") else address or None,
            watchdog_s=int(watchdog_us) / 1e6 if is_watched else None,
        )

    def notify(self, state: str) -> None:
        """Never blocks and never fails, so a fault in the supervisor does not become ours."""
        if self.address is not None:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self.address)

    async def feed_watchdog(self, progress: Callable[[], int]) -> None:
        """Only while `progress` rises, so that a loop which turns but does no work is restarted."""
        seen = 0
        while self.watchdog_s:
            if seen != (seen := progress()):
                self.notify("WATCHDOG=1")
            await asyncio.sleep(self.watchdog_s / LOOKS_PER_WATCHDOG)
        await asyncio.Event().wait()


supervisor = cache(Supervisor.take_from_environment)
