"""Fuzzes each target in turn, prints what each got, and fails on any finding."""

import argparse
import math
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.fuzz.target import NAMES, Target

# Inputs are at most 32 KiB, and take milliseconds.
HANG_S = 10
MAX_MEMORY_MIB = 1024
# libFuzzer's exit status for a crash, a hang and too much memory.
FOUND = 77


def _cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run_worker(name, out, seconds):
    """Its log, and whether a finding ended it."""
    options = {
        "max_total_time": math.ceil(seconds),
        "timeout": HANG_S,
        "rss_limit_mb": MAX_MEMORY_MIB,
        "artifact_prefix": f"{out}/findings/",
        "error_exitcode": FOUND,
        "timeout_exitcode": FOUND,
        "print_final_stats": 1,
        # Each mutation is of a whole value, and a stack of them is nearly always refused.
        "mutate_depth": 3,
    }
    command = [sys.executable, "-m", "tests.fuzz.worker", name, out]
    with (out / "log").open("a+", errors="replace") as file:
        start = file.tell()
        flags = (f"-{option}={value}" for option, value in options.items())
        status = subprocess.run([*command, *flags], stdout=file, stderr=file).returncode
        file.seek(start)
        log = file.read()
    if "INITED" not in log:
        sys.exit(f"{name} did not start:\n{log[-3000:]}")
    return log, status != 0


def fuzz(name, out, seconds):
    """The corpus is kept for the next run. Returns the findings."""
    for folder in ("findings", "scratch"):
        shutil.rmtree(out / folder, ignore_errors=True)
    for folder in ("findings", "scratch", "corpus"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / "log").write_text("")
    ends_at, cpu_s, logs, is_cut_short = time.monotonic() + seconds, _cpu_s(), "", True
    while is_cut_short and (left_s := ends_at - time.monotonic()) > 0:
        log, is_cut_short = _run_worker(name, out, left_s)
        logs += log
    executions = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", logs)))
    seeded, *_, edges = map(int, re.findall(r"(?:INITED|DONE|NEW) +cov: (\d+)", logs))
    memory_mib = max(map(int, re.findall(r"peak_rss_mb: +(\d+)", logs)))
    findings = sorted(path for path in (out / "findings").iterdir() if path.suffix != ".txt")
    print(
        f"{name}: {executions:,} executions in {_cpu_s() - cpu_s:.0f} CPU s and {memory_mib} MiB, "
        f"{seeded:,} to {edges:,} edges, {len(findings)} findings",
        *findings,
        sep="\n  ",
        flush=True,
    )
    return findings


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--out", type=Path, default=Path(".fuzz_cache"), help="corpus and findings")
    parser.add_argument("--replay", type=Path, help="run one target on this input, without atheris")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(NAMES):
        parser.error(f"no target is named {', '.join(sorted(unknown))}")
    if options.seconds < 1:
        parser.error("--seconds must be 1 or more")
    if options.replay:
        if len(options.targets) != 1:
            parser.error("--replay takes one target")
        with tempfile.TemporaryDirectory() as folder:
            is_taken = Target(*options.targets).accepts(options.replay.read_bytes(), Path(folder))
        print("accepted" if is_taken else "refused")
        return 0
    names = options.targets or NAMES
    findings = [each for name in names for each in fuzz(name, options.out / name, options.seconds)]
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
