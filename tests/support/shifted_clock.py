"""The `cloudletchain` command, on a clock that a test can move while it runs.

A round then opens and closes when the test is ready, however busy the machine is.
"""

import mmap
import sys
import time
from pathlib import Path


def _shared_offset(path):
    with Path(path).open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("d")


def program(path):
    path.write_bytes(bytes(8))
    return [sys.executable, "-P", __file__, path]


def shift(path, offset_s):
    _shared_offset(path)[0] = offset_s


if __name__ == "__main__":
    offset, real_time = _shared_offset(sys.argv.pop(1)), time.time
    time.time = lambda: real_time() + offset[0]
    time.time_ns = lambda: int(time.time() * 1e9)

    from cloudletchain.cli import main

    main()
