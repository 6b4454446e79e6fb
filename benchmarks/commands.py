"""Commands that run to an end, on small and large inputs, with the default key."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import Regression
from benchmarks.measure import Run, run_command
from benchmarks.product import run_fit, run_init
from benchmarks.report import print_table


def _runs() -> Iterator[tuple[str, Run]]:
    for stations, vehicles in ((32, 10), (500, 500), (5000, 5000)):
        with tempfile.TemporaryDirectory() as folder:
            run, _ = run_init(Path(folder), stations, vehicles)
        yield f"init, {stations:,} stations and {vehicles:,} vehicles", run
    for records in (100, 1000, 10_000):
        yield f"fit, {records:,} records", run_fit(Regression.generate(records))[0]


def run() -> None:
    usage = run_command("--help", repeats=9)
    assert b"recommend" in usage.output
    print_table(
        "commands",
        ("", "CPU s", "Wall s", "Peak MB"),
        [
            # It is smaller than this process, whose size the kernel would report in its place.
            ("--help", usage.cpu_s, usage.wall_s, ""),
            *((name, run.cpu_s, run.wall_s, run.peak_mb) for name, run in _runs()),
        ],
    )
