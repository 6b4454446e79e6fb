"""The memory and open files of the processes that are never killed."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

import psutil

from common.messages import MIB


class Use(NamedTuple):
    resident_mb: float
    open_files: float


class Gauge:
    def __init__(self, processes):
        """By name. One that ends meanwhile makes `read` raise."""
        self._processes = {name: psutil.Process(pid) for name, pid in processes.items()}
        self.readings = defaultdict(list)

    def read(self):
        for name, process in self._processes.items():
            # Without mapped files, whose pages the kernel may take back and so hide a leak.
            memory = process.memory_info()
            self.readings[name].append(Use((memory.rss - memory.shared) / MIB, process.num_fds()))


def by_quarter(readings):
    """The medians, as a flood or a round's encryption takes more for a moment."""
    parts = (readings[n * len(readings) // 4 : (n + 1) * len(readings) // 4] for n in range(4))
    return [Use(*map(median, zip(*part, strict=True))) for part in parts]
