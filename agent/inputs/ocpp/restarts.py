"""Starts a station's core again when it fails, so that the process, and its relay, go on."""

import asyncio
import errno
import logging
import sqlite3
import time
from collections.abc import Callable

from agent.clock import Clock
from agent.daemon import Feed
from common.backoff import backoff_s
from common.errors import InputError, first_of
from common.service import supervisor
from common.shell import Shell
from common.stopping import stop_signal
from common.storage import DiskError
from common.tasks import race

FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 15.0
# By then every input has opened what the config names.
STARTED_AFTER_S = 5.0
STEADY_S = 60.0
_FULL_OR_BROKEN = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)

log = logging.getLogger("cloudletchain.ocpp")


def _is_disk_fault(error: BaseException | None) -> bool:
    while error is not None:
        error = first_of(error)
        if isinstance(error, DiskError) or getattr(error, "errno", None) in _FULL_OR_BROKEN:
            return True
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return True
        error = error.__context__
    return False


async def _pause(seconds: float, is_relaying: Callable[[], bool]) -> None:
    systemd, turns = supervisor(), 0

    def progress() -> int:
        nonlocal turns
        turns += is_relaying()
        return turns

    # The first core may have failed before it could say that it is ready.
    systemd.notify("READY=1\nSTATUS=Relaying OCPP only: the core has stopped")
    await race(asyncio.sleep(seconds), stop_signal().wait(), systemd.feed_watchdog(progress))


def keep_running(run_core: Callable[[Feed], None], is_relaying: Callable[[], bool]) -> None:
    """Until told to stop. Raises only what is wrong with the config, as the first core starts.

    A stop between cores is followed by one more, which ends at once, to store what is queued.
    """
    has_started, failures = False, 0

    async def note_start(shell: Shell, clock: Clock) -> None:
        nonlocal has_started
        supervisor().notify("STATUS=")
        await asyncio.sleep(STARTED_AFTER_S)
        has_started = True
        await asyncio.Event().wait()

    while True:
        began_at = time.monotonic()
        try:
            run_core(note_start)
            return
        except Exception as error:
            cause = first_of(error)
            is_a_bug = not isinstance(cause, InputError)
            if not (has_started or is_a_bug or _is_disk_fault(cause)):
                raise
            log.error("the core has stopped: %s", cause, exc_info=cause if is_a_bug else None)
        if stop_signal().has_come:
            return
        has_started = True
        if time.monotonic() - began_at > STEADY_S:
            failures = 0
        retry_s = backoff_s(FIRST_RETRY_S, failures, LONGEST_RETRY_S)
        log.warning("still relaying; starting the core again in %g s", retry_s)
        asyncio.run(_pause(retry_s, is_relaying))
        failures += 1
