"""The test's hold on the nursery, and on the daemons that it forks."""

import json
import mmap
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.crashes.fuses import Fuses
from tests.support import REPOSITORY
from tests.support.daemons import Daemon


class Nursery:
    def __init__(self, process, offset_s, options):
        self._process = process
        self._offset_s = offset_s
        self._options = options

    def skip_to(self, moment):
        """Sets every victim's clock."""
        self._offset_s[0] = moment - time.time()

    def _order(self, verb, **arguments):
        print(json.dumps([verb, arguments]), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def fork(self, config, role):
        return self._order("fork", config=str(config), role=role, **self._options)

    def reap(self, pid):
        """Kills it if it is still alive. Returns its exit status."""
        return self._order("reap", pid=pid)


@contextmanager
def open_nursery(*, uses_torch, mutation):
    with tempfile.TemporaryDirectory() as folder, Path(folder, "clock").open("w+b") as clock:
        clock.truncate(8)
        with subprocess.Popen(
            [sys.executable, "-m", "tests.crashes.nursery", clock.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=REPOSITORY,
            # Threads do not survive a fork.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        ) as process:
            offset_s = memoryview(mmap.mmap(clock.fileno(), 8)).cast("d")
            yield Nursery(process, offset_s, {"uses_torch": uses_torch, "mutation": mutation})


class Victim(Daemon):
    def __init__(self, role, config, nursery):
        super().__init__(config)
        self.role = role
        self.fuses = Fuses(self.folder)
        self._nursery = nursery
        self._pid = self._pidfd = None

    def start(self):
        self._pid = self._nursery.fork(self.config, self.role)
        self._pidfd = os.pidfd_open(self._pid)

    @property
    def has_died(self):
        return self._pid is not None and bool(select.select([self._pidfd], [], [], 0)[0])

    @contextmanager
    def paused(self):
        """Or until it dies, as one that is started again runs."""
        signal.pidfd_send_signal(self._pidfd, signal.SIGSTOP)
        yield
        signal.pidfd_send_signal(self._pidfd, signal.SIGCONT)

    def kill(self):
        """Returns its exit status."""
        if (pid := self._pid) is None:
            return None
        self._pid = None
        os.close(self._pidfd)
        return self._nursery.reap(pid)
