"""Runs a vehicle agent as a process, with its inputs and its training."""

from functools import partial

from agent.battery.child import keep_training
from agent.config import VehicleConfig
from agent.daemon import run_agent
from agent.vehicle.core import VehicleCore
from common.config import load_membership


def run_vehicle(config: VehicleConfig) -> None:
    build = partial(VehicleCore, car=config.car, demands=config.privacy, battery=config.battery)
    run_agent(config, load_membership(config), build, lambda shell, _: keep_training(shell))
