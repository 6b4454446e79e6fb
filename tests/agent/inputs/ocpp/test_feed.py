import asyncio
from types import SimpleNamespace

import pytest

from agent.clock import Clock
from agent.inputs.ocpp.feed import BATCH, feed_core
from agent.inputs.ocpp.inbox import Exchange, Inbox
from common.storage import DiskError

EXCHANGE = Exchange("cp", b'[2,"1","StatusNotification",{}]', b'[3,"1",{}]', 0, 0, 0)


def feed(site, inbox, flush, *, is_stopping=False):
    core = site.bench.core
    shell = SimpleNamespace(core=core, flush=flush)
    return feed_core(site.config, site.site, inbox, lambda: is_stopping, shell, Clock(core.context))


async def test_what_could_not_be_stored_stays_for_the_next_core(site):
    def fail():
        raise DiskError

    (inbox := Inbox()).add_frame(EXCHANGE)
    with pytest.raises(DiskError):
        await feed(site, inbox, fail)
    assert (inbox.oldest(9), inbox.status()["frames_seen"]) == ([EXCHANGE], 0)


@pytest.mark.parametrize(("is_stopping", "left"), [(True, 0), (False, 2 * BATCH)])
async def test_the_queue_is_stored_when_the_process_stops_and_kept_if_it_goes_on(
    site, is_stopping, left
):
    inbox = Inbox()
    for _ in range(3 * BATCH):
        inbox.add_frame(EXCHANGE)
    task = asyncio.create_task(feed(site, inbox, lambda: task.cancel(), is_stopping=is_stopping))
    await asyncio.wait([task])
    assert (task.cancelled(), inbox.status()["queued"]) == (True, left)
