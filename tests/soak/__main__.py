"""Soaks a federation on loopback, prints what it measured, and fails on any violation."""

import argparse
import sys
from pathlib import Path

from tests.soak.plan import FIRST_WEATHER, TICKS_PER_ROUND
from tests.soak.run import run_soak


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="after a round of setting up")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tick-s", type=float, default=0.3, help=f"a round has {TICKS_PER_ROUND}")
    parser.add_argument("--sabotage", action="store_true", help="so that it finds violations")
    parser.add_argument("--logs", type=Path, help="a folder to keep the daemons' logs in")
    options = parser.parse_args()
    if not 0.1 <= options.tick_s <= 1:
        parser.error("--tick-s must be from 0.1 to 1")
    rounds = round(60 * options.minutes / (TICKS_PER_ROUND * options.tick_s))
    if rounds < len(FIRST_WEATHER):
        parser.error(f"that is {rounds} round(s), and it takes {len(FIRST_WEATHER)}")
    referee = run_soak(
        rounds, options.seed, options.tick_s, is_sabotaged=options.sabotage, logs=options.logs
    )
    print("\n".join(referee.lines()))
    print("\n".join(f"violation: {each}" for each in referee.violations) or "no violation")
    return 1 if referee.violations else 0


if __name__ == "__main__":
    sys.exit(main())
