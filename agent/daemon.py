"""Runs an agent as a process, on a clock that outlasts a boot."""

from collections.abc import Callable, Coroutine
from typing import Any

from agent.clock import Clock
from common.config import DaemonConfig, Membership
from common.context import Context
from common.core import Core
from common.daemon import run_daemon
from common.shell import Shell
from common.web.server import PageFor

# Runs beside the shell for as long as it does, and gives it events.
Feed = Callable[[Shell, Clock], Coroutine[Any, Any, None]]


def run_agent(
    config: DaemonConfig,
    membership: Membership,
    build: Callable[[Context], Core],
    *feeds: Feed,
    page_for: PageFor | None = None,
) -> None:
    clock: Clock

    def clock_for(context: Context) -> Callable[[], float]:
        nonlocal clock
        clock = Clock(context)
        return clock.now

    def build_with_clock(context: Context) -> Core:
        core = build(context)
        core.add(clock)
        return core

    beside = (lambda shell, _, feed=feed: feed(shell, clock) for feed in feeds)
    run_daemon(
        config, membership, build_with_clock, *beside, page_for=page_for, clock_for=clock_for
    )
