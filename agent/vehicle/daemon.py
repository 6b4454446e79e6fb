"""Runs a vehicle agent as a process, with its inputs and its training."""

from functools import partial
from typing import TYPE_CHECKING

from agent.battery.child import keep_training
from agent.config import VehicleConfig
from agent.daemon import Feed, run_agent
from agent.vehicle.core import VehicleCore
from common.config import load_membership
from common.shell import Shell

if TYPE_CHECKING:
    from common.web.app import Page


def _page(shell: Shell) -> "Page":
    from agent.vehicle.page.api import driver_page

    return driver_page(shell)


def run_vehicle(config: VehicleConfig) -> None:
    build = partial(VehicleCore, car=config.car, demands=config.privacy, battery=config.battery)
    feeds: list[Feed] = [lambda shell, _: keep_training(shell)]
    if config.can is not None or config.gps is not None:
        from agent.inputs.car.feed import CarFeed
        from agent.inputs.car.sensors import Sensors

        sensors = Sensors(config)
        feeds.append(lambda shell, clock: CarFeed(config, sensors, shell, clock).run())
    if (roads := config.roads) is not None:
        from agent.vehicle.osrm import Osrm

        feeds.append(lambda shell, _: Osrm(roads, shell).run())
    run_agent(config, load_membership(config), build, *feeds, page_for=_page)
