"""`python -m benchmarks [name ...]`: runs the named benchmarks, or all of them."""

import argparse
import importlib
import multiprocessing
import os
import sys

import pytest

NAMES = (
    "fit",
    "paillier",
    "masking",
    "alignment",
    "commands",
    "lists",
    "ledger",
    "scale",
    "operator_page",
    "battery",
    "ocpp",
    "car",
    "files",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]}; there are {', '.join(NAMES)}")
    # Idle workers spin, which would count as CPU time against the side that started them.
    os.environ["OMP_NUM_THREADS"] = "1"
    failed = []
    for name in names:
        # A process each: a command's peak memory is reported as no less than its parent's.
        process = multiprocessing.Process(target=run, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


def run(name: str) -> None:
    try:
        importlib.import_module(f"benchmarks.{name}").run()
    except pytest.skip.Exception as reason:
        print(f"{name} is left out: {reason}")


if __name__ == "__main__":
    main()
