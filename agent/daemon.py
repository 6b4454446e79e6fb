"""Runs an agent as a process, on a clock that outlasts a boot."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import TYPE_CHECKING, Any

from agent.clock import Clock
from agent.reporting import Reporting
from common.config import DaemonConfig, Membership
from common.context import Context
from common.core import Core
from common.daemon import run_daemon
from common.errors import InputError
from common.shell import Shell
from common.web.server import PageFor

if TYPE_CHECKING:
    from agent.station.core import StationCore
    from agent.vehicle.core import VehicleCore

# Runs beside the shell for as long as it does, and gives it events.
Feed = Callable[[Shell, Clock], Coroutine[Any, Any, None]]


def run_agent(
    config: DaemonConfig,
    membership: Membership,
    build: Callable[[Context], "StationCore | VehicleCore"],
    *feeds: Feed,
    page_for: PageFor | None = None,
) -> None:
    if not membership.genesis.federation.schema.is_for_visits:
        raise InputError(
            f"{config.genesis_file}: its schema is not for visits, which have the outputs "
            "log_pace and wait_min, and unpaired blocks for vehicle, charger and fuel"
        )
    clock_of = cache(Clock)

    def build_with_duties(context: Context) -> Core:
        core = build(context)
        core.add(clock_of(context))
        # Not in the cores themselves, which simulations run by the thousand.
        core.add(Reporting(context, core.gate.verdicts))
        return core

    run_daemon(
        config,
        membership,
        build_with_duties,
        *(lambda shell, _, feed=feed: feed(shell, clock_of(shell.core.context)) for feed in feeds),
        page_for=page_for,
        clock_for=lambda context: clock_of(context).now,
    )
