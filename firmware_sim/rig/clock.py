"""Runs the `cloudletchain` command on a clock that another process can move.

The program is unchanged: only what Python's `time` tells it is. Time that is skipped passes on the
wall clock and the uptime alike, and an error is on the wall clock alone. Timeouts stay real.
"""

import mmap
import runpy
import sys
import time
from pathlib import Path

from common.stopping import end_with_parent

SKIPPED, ERROR = range(2)


def _offsets(path: Path) -> "memoryview[float]":
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class MovableClock:
    def __init__(self, path: Path) -> None:
        path.write_bytes(bytes(16))
        self.program = [sys.executable, "-P", __file__, str(path)]
        self._offsets = _offsets(path)

    def set_skipped(self, seconds: float) -> None:
        self._offsets[SKIPPED] = seconds

    def set_error(self, seconds: float) -> None:
        self._offsets[ERROR] = seconds


def _run_on(path: Path) -> None:
    offsets, real_time, real_clock = _offsets(path), time.time, time.clock_gettime

    def read_clock(clock: int, /) -> float:
        return real_clock(clock) + offsets[SKIPPED] * (clock == time.CLOCK_BOOTTIME)

    time.time = lambda: real_time() + offsets[SKIPPED] + offsets[ERROR]
    time.time_ns = lambda: int(time.time() * 1e9)
    time.clock_gettime = read_clock
    runpy.run_module("cloudletchain", run_name="__main__")


if __name__ == "__main__":
    # A rig that is killed cannot stop its daemons.
    end_with_parent()
    _run_on(Path(sys.argv.pop(1)))
