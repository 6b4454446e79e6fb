"""Runs a range of seeds, prints what happened in them, and fails on any violation."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial

from tests.simulator.mutations import without_locking
from tests.simulator.summary import Summary
from tests.simulator.world import run_seed


def _run(seed, *, has_locking):
    with nullcontext() if has_locking else without_locking():
        return run_seed(seed)


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("--seeds", type=_positive, default=300, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--jobs", type=_positive, default=os.cpu_count(), help="processes to use")
    parser.add_argument("--without-locking", action="store_true", help="so that it finds forks")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    run = partial(_run, has_locking=not options.without_locking)
    if options.jobs == 1:
        summary = Summary(map(run, seeds))
    else:
        with ProcessPoolExecutor(options.jobs) as pool:
            summary = Summary(pool.map(run, seeds, chunksize=20))
    print("\n".join(summary.lines()))
    return 1 if summary.violations else 0


if __name__ == "__main__":
    sys.exit(main())
