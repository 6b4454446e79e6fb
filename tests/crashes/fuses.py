"""A fuse is a file in a victim's folder that says: die this long after that moment.

The victim lights it by asking the kernel for a SIGKILL. So the kill needs nothing more of either
process, and can land anywhere, the inside of SQLite included.
"""

import ctypes
import fcntl
import mmap
import os
import signal
import time
from contextlib import contextmanager

_SIGEV_SIGNAL = 0


class _SigEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("unused", ctypes.c_char * 64),
    )


def _die_in(delay_s):
    librt, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = _SigEvent(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
    once = (ctypes.c_long * 4)(0, 0, *divmod(max(1, int(delay_s * 1e9)), 10**9))
    if librt.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer)):
        raise OSError(ctypes.get_errno(), "timer_create")
    if librt.timer_settime(timer, 0, once, None):
        raise OSError(ctypes.get_errno(), "timer_settime")


def _die_at_next_write(folder):
    """A timer hardly ever falls between the pages of one commit, which takes microseconds."""
    watched = os.open(folder, os.O_RDONLY)
    fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
    try:
        fcntl.fcntl(watched, fcntl.F_NOTIFY, fcntl.DN_MODIFY)
    except OSError:
        # A kernel can be built without dnotify.
        _die_in(0)


class Fuses:
    """The test's side."""

    def __init__(self, folder):
        self._folder = folder / "fuses"
        self._folder.mkdir()
        self._mark = folder / "in-sqlite"
        self._mark.write_bytes(b"\0")
        self._laid = {}
        self._count = 0

    def __len__(self):
        return len(self._laid)

    def lay(self, kill):
        self._count += 1
        path = self._folder / f"{self._count:06},{kill.aim.moment},{kill.delay_s}"
        self._laid[path] = kill
        path.touch()

    def after_death(self):
        """The kill that it was, or None, and whether it fell while a database was written."""
        lit = next((path for path in self._laid if not path.exists()), None)
        was_in_sqlite = self._mark.read_bytes() == b"\1"
        self._mark.write_bytes(b"\0")
        return self._laid.pop(lit, None), was_in_sqlite


class Lighter:
    """The victim's side. It lights one fuse in its life, and leaves the rest to the next."""

    def __init__(self, folder):
        self._folder = folder / "fuses"
        with (folder / "in-sqlite").open("r+b") as file:
            self._mark = mmap.mmap(file.fileno(), 1)
        self._has_lit = False

    def reach(self, *moments):
        for path in () if self._has_lit or not moments else sorted(self._folder.iterdir()):
            _, moment, delay_s = path.name.split(",")
            if moment in moments:
                self._has_lit = True
                path.unlink()
                if float(delay_s):
                    _die_in(float(delay_s))
                else:
                    _die_at_next_write(self._folder.parent)
                return

    @contextmanager
    def in_sqlite(self):
        self._mark[0] = 1
        try:
            yield
        finally:
            self._mark[0] = 0
