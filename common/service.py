"""Tells systemd that a daemon is ready, and that it is still at work. See sd_notify(3)."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

PINGS_PER_WATCHDOG = 4


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            # A leading @ stands for the abstract namespace.
            abstract = address.startswith("@")
            manager.sendto(
                state.encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address
            )


async def feed_watchdog(progress: Callable[[], int]) -> None:
    """Only while `progress` rises, so that a loop which turns but does no work is restarted."""
    if not (watchdog_us := int(os.environ.get("WATCHDOG_USEC", 0))):
        await asyncio.Event().wait()
    seen = None
    while True:
        if seen != (seen := progress()):
            notify("WATCHDOG=1")
        await asyncio.sleep(watchdog_us / 1e6 / PINGS_PER_WATCHDOG)
