"""Starts a daemon from its config file. It needs no command-line parser."""

import logging
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.logs import log_to_stderr


def load_role(path: Path, *roles: str) -> Any:
    """The config, which must be of one of these roles."""
    from agent.config import StationConfig, VehicleConfig
    from cloudlet.config import CloudletConfig
    from cloudletchain.operator.config import OperatorConfig
    from common.config import load_config

    config = load_config(path, VehicleConfig | StationConfig | CloudletConfig | OperatorConfig)
    if config.role not in roles:
        wanted = " or ".join(roles)
        raise InputError(f"{path}: its role is {config.role}, and this command needs {wanted}")
    return config


def run_agent(config: Path) -> None:
    log_to_stderr(logging.INFO)
    loaded = load_role(config, "vehicle", "station")
    if loaded.role == "vehicle":
        from agent.vehicle.daemon import run_vehicle

        run_vehicle(loaded)
    else:
        from agent.station.daemon import run_station

        run_station(loaded)


def run_node(config: Path) -> None:
    from cloudlet.daemon import run_cloudlet

    log_to_stderr(logging.INFO)
    run_cloudlet(load_role(config, "cloudlet"))
