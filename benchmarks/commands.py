"""Commands that run to an end, on small and large inputs, with the default key for `fit`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import Regression
from benchmarks.measure import Run, run_command
from benchmarks.product import enrol_unseen, run_fit, run_invite
from benchmarks.report import print_table
from tests.support.town import Town


def _runs() -> Iterator[tuple[str, Run]]:
    for cloudlets in (4, 100):
        with tempfile.TemporaryDirectory() as folder:
            run = run_command("init", Path(folder, "town"), "--cloudlets", cloudlets)
        yield f"init, {cloudlets} cloudlets", run
    for stations, vehicles in ((32, 10), (5000, 5000)):
        with Town() as town:
            town.start_cloudlets()
            town.operate("members")
            run, tokens = run_invite(town, stations, vehicles)
            yield f"invite, {stations:,} stations and {vehicles:,} vehicles", run
            token = tokens.pop("van-0")
            enrol_unseen(town, tokens.values())
            among = f"among {stations + vehicles:,}"
            yield f"enrol, {among}", run_command("enrol", town.folder / "van", "--token", token)
            yield f"revoke, {among}", run_command(*town.command("revoke", "van-0"))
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
