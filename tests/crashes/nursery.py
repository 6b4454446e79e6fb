"""A process that has imported the product, and forks a victim for each line on standard input.

Starting Python afresh would take a second for every kill. It opens no database and no connection,
so a victim inherits nothing but code.
"""

import ctypes
import gc
import json
import mmap
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_PR_SET_PDEATHSIG = 1
PRELOADED = ("agent.battery.monitor", "tests.crashes.victim", "tests.crashes.mutations")


def _follow_clock(path):
    with path.open("rb") as file:
        offset_s = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("d")
    real_time = time.time
    time.time = lambda: real_time() + offset_s[0]


def _preload():
    from agent.audit.accountant import steps_within
    from tests.crashes.plan import BATTERY_EPSILON

    for name in PRELOADED:
        import_module(name)
    steps_within(BATTERY_EPSILON)
    # Or each victim would copy all of these pages at its first collection.
    gc.freeze()


def _become_victim(config, role, uses_torch, mutation):
    from tests.crashes import fuses, mutations, victim

    # A group of its own, so that its training child can be ended with it, as systemd would.
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    folder = Path(config).parent
    with (folder / "log").open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    victim.report_moments(fuses.Lighter(folder))
    victim.leave_out_noise()
    victim.ask_again_soon()
    victim.log_training(folder, uses_torch=uses_torch)
    if mutation is not None:
        mutations.MUTATIONS[mutation]()
    victim.run(role, Path(config))


def _fork(**order):
    if pid := os.fork():
        return pid
    try:
        _become_victim(**order)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(1)


def _reap(pid):
    # Until it is reaped, no other process can have its id.
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    # First, as the product binds `time.time` when it is imported.
    _follow_clock(Path(sys.argv[1]))
    _preload()
    for line in sys.stdin:
        verb, arguments = json.loads(line)
        print({"fork": _fork, "reap": _reap}[verb](**arguments), flush=True)
