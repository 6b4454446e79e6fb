"""Loading visit logs of up to a million rows, beside pandas if it is installed."""

import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from random import Random

from benchmarks.inputs import SEED
from benchmarks.measure import best_of_three, run_command
from benchmarks.report import print_table
from common.files.visits import read_rows, read_visits

SIZES = (10_000, 100_000, 1_000_000)
SPAN_S = 3 * 365 * 86_400
# Each style's header, its row, and the way to read its two moments in pandas.
STYLES = {
    "ISO times": (
        "point,user,start,end,energy_kwh",
        "{point},u{user},{start},{end},{kwh:.3f}",
        lambda table, name: (table[name.lower()], "ISO8601"),
    ),
    "Dundee's columns": (
        "Charging event,User ID,CP ID,Connector,Start Date,Start Time,End Date,End Time,"
        "Total kWh,Cost,Site,Model",
        "{row},u{user},{point},1,{start:%d/%m/%Y,%H:%M},{end:%d/%m/%Y,%H:%M},"
        '{kwh:.3f},0,"Car park {point}, Dundee",Triple rapid charger',
        lambda table, name: (table[f"{name} Date"] + " " + table[f"{name} Time"], "%d/%m/%Y %H:%M"),
    ),
}


def _lines(header: str, template: str, rows: int) -> Iterator[str]:
    rng = Random(SEED)
    yield header + "\n"
    for row in range(rows):
        start = datetime(2021, 1, 1) + timedelta(seconds=rng.randrange(SPAN_S))
        end = start + timedelta(seconds=rng.randrange(300, 30_000))
        ids = {"row": row, "point": rng.randrange(2000), "user": rng.randrange(20_000)}
        yield template.format(start=start, end=end, kwh=rng.uniform(1, 60), **ids) + "\n"


def _with_pandas(path: Path, style: str) -> None:
    """Told the format, and checking nothing."""
    import pandas as pd

    table = pd.read_csv(path)
    for name in ("Start", "End"):
        texts, spelling = STYLES[style][2](table, name)
        pd.to_datetime(texts, format=spelling)


def run() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        logs = {(s, n): Path(folder, f"{s}-{n}.csv") for s in STYLES for n in SIZES}
        commands = {}
        # The commands go first, since a child's peak memory starts from its parent's.
        for (style, rows), path in logs.items():
            with path.open("w") as file:
                file.writelines(_lines(*STYLES[style][:2], rows))
            commands[path] = run_command("data", "inspect", path, "--json", repeats=3)
        for (style, rows), path in logs.items():
            _, columns_s = best_of_three(lambda path: read_rows(path).usable(), path)
            _, objects_s = best_of_three(lambda path: len(read_visits(path).visits), path)
            peer = best_of_three(_with_pandas, path, style)[1] if find_spec("pandas") else "-"
            command = commands[path]
            results.append(
                (style, rows, command.cpu_s, command.peak_mb, columns_s, objects_s, peer)
            )
    headers = ("Log", "Rows", "data inspect", "Peak MB", "As columns", "As visits", "pandas")
    print_table("Loading a visit log, in CPU seconds", headers, results)


if __name__ == "__main__":
    run()
