"""Kills daemons at random moments, prints where the kills fell, and fails on any violation."""

import argparse
import sys
import time

from agent.battery.child import can_train
from tests.crashes.mutations import MUTATIONS
from tests.crashes.referee import ViolationError
from tests.crashes.trial import run_trial


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.crashes", description=__doc__)
    parser.add_argument("--kills", type=_positive, default=100, help="how many in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without-torch", action="store_true", help="updates are then only noise")
    parser.add_argument("--mutation", choices=MUTATIONS, help="so that it finds a violation")
    options, started_at = parser.parse_args(), time.monotonic()
    if not (options.without_torch or can_train()):
        parser.error("install the `train` extra, or give --without-torch")
    try:
        summary = run_trial(
            options.kills,
            options.seed,
            uses_torch=not options.without_torch,
            mutation=options.mutation,
        )
    except ViolationError as violation:
        print(f"violation: {violation}")
        return 1
    print("\n".join(summary.lines()))
    print(f"no violation, in {time.monotonic() - started_at:.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
