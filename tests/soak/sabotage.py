"""Runs the `cloudletchain` command with faults that the referee has to find."""

import runpy
import sys
import time
from unittest import mock

from cloudlet.rounds.uploads import Uploads
from cloudletchain.operator.desk import Desk
from common.core import Core
from common.digests import DIGEST_BYTES
from common.storage import Storage
from tests.soak.plan import FLOODER

PROGRAM = [sys.executable, "-m", __spec__.name]
LEAKED_BYTES_PER_TICK = 20_000


def lose_an_order():
    """For the soak's own process, in which the operator works."""
    deliver = Desk.deliver

    def pretend(desk, transactions):
        is_lost = transactions[0].action().member == "token-1"
        return transactions if is_lost else deliver(desk, transactions)

    return mock.patch.object(Desk, "deliver", pretend)


def _break_daemons():
    commit, roll, tick, receive, leaked = Storage.commit, Uploads.roll, Core.tick, Core.receive, []

    def lose_events(storage, writes):
        commit(storage, [each for each in writes if each.table not in ("past", "ended")])

    def leak(core, now):
        leaked.append(b"x" * LEAKED_BYTES_PER_TICK)
        tick(core, now)

    def dwell_on_the_flooder(core, topic, *rest, **options):
        # For a while only, or no upload would ever be acknowledged, and so none could be lost.
        if topic.endswith(
            f"/{FLOODER}"
        ) and time.time() < core.context.federation.schedule.closes_at(0):
            time.sleep(0.25)
        return receive(core, topic, *rest, **options)

    Storage.commit, Core.tick, Core.receive = lose_events, leak, dwell_on_the_flooder
    Uploads.roll = lambda uploads: roll(uploads)[DIGEST_BYTES:]
    Uploads.leaves_out = lambda uploads, cohort: False


if __name__ == "__main__":
    _break_daemons()
    runpy.run_module("cloudletchain", run_name="__main__")
