"""Clocks, for calls in this process and for the `cloudletchain` command."""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from tests.support.processes import COMMAND

T = TypeVar("T")


class Run(NamedTuple):
    output: bytes
    cpu_s: float
    wall_s: float
    peak_mb: float


def timed(
    call: Callable[..., T], *arguments: object, clock: Callable[[], float] = time.process_time
) -> tuple[T, float]:
    """The result, and the seconds that it took: by default CPU time, over all threads."""
    started = clock()
    result = call(*arguments)
    return result, clock() - started


wall_timed = partial(timed, clock=time.perf_counter)


def best_of_three(call: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """For short work, where a busy neighbour on the host can nearly double one timing."""
    return min((timed(call, *arguments) for _ in range(3)), key=lambda pair: pair[1])


def best_in_turn(*calls: Callable[[], T], rounds: int = 5) -> list[tuple[T, float]]:
    """Each call's best. They take turns, so that a busy spell on the host falls on all alike."""
    timings = zip(*([timed(call) for call in calls] for _ in range(rounds)), strict=True)
    return [min(each, key=lambda pair: pair[1]) for each in timings]


def run_command(*arguments: object, repeats: int = 1) -> Run:
    """The run with the median CPU time."""
    runs = [_run_once([*COMMAND, *map(str, arguments)]) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run.cpu_s)[repeats // 2]


def _run_once(command: list[str]) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall_s = time.perf_counter() - started
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    # Linux counts it in KiB.
    return Run(output, usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss * 1024 / 1e6)
