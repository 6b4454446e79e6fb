"""The order of the checks. Each is left out only if something that it needs has failed."""

import asyncio
import os
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from agent.config import StationConfig, VehicleConfig
from cloudlet.config import CloudletConfig
from cloudletchain import running
from cloudletchain.doctor import car, files, learning, peers, station, stored, timekeeping
from cloudletchain.member_files import STARTER_CAR
from common import control
from common.config import DaemonConfig, Membership, load_membership
from common.context import Context
from common.errors import InputError
from common.findings import Finding
from common.state import State

AnyConfig = VehicleConfig | StationConfig | CloudletConfig


def _check_config(path: Path, config: AnyConfig) -> Finding:
    if isinstance(config, VehicleConfig) and config.car == STARTER_CAR:
        remedy = f"Set [car] in {path} to this vehicle's battery and plugs."
        return Finding("config", "warning", "it still describes the example car", remedy)
    return Finding("config", "ok", f"a {config.role}")


def _check_daemon(config: DaemonConfig) -> Generator[Finding, None, dict[str, Any] | None]:
    """Returns its status, if it runs."""
    unit = f"cloudletchain-{config.role}"
    with ExitStack() as stack:
        try:
            ask = stack.enter_context(control.connect(config.socket_file))
        except InputError as error:
            remedy = f"Run `systemctl start {unit}`. If it ends, see `journalctl -u {unit}`."
            yield Finding("daemon", "warning", str(error), remedy)
            return None
        try:
            status: dict[str, Any] = ask(b'{"type": "status"}')
        except InputError as error:
            yield Finding("daemon", "failed", str(error), f"Run `systemctl restart {unit}`.")
            return None
    yield Finding("daemon", "ok", f"running, and {'online' if status['online'] else 'offline'}")
    return status


def _check_keys(path: Path, config: DaemonConfig) -> Generator[Finding, None, Membership | None]:
    """Returns them, if the daemon could use them."""
    if faults := list(files.permission_faults(path, config)):
        yield from faults
        return None
    try:
        membership = load_membership(config)
    except InputError as error:
        remedy = "Point the config at this member's own files. If they are lost, enrol anew."
        yield Finding("keys", "failed", str(error), remedy)
        return None
    federation = membership.genesis.federation.id[:16]
    yield Finding("keys", "ok", f"{membership.identity.id}, in federation {federation}")
    return membership


def _check_member(
    path: Path, config: AnyConfig, membership: Membership, is_running: bool, wait_s: float
) -> Iterator[Finding]:
    genesis, identity, credential = membership
    state = yield from stored.check_state(config.state_file, membership)
    # The daemon's own duties read what is stored. What they would write stays in memory.
    context = Context(genesis, identity, state or State(), time.time())
    if isinstance(config, CloudletConfig):
        yield from stored.check_ledger(config.ledger_file, context)
        yield from files.check_mosquitto(config)
    elif state is not None:
        yield from learning.check(path, config, context)
    yield timekeeping.check_certificate(credential, context)
    survey = asyncio.run(peers.survey(config, context, credential, wait_s))
    yield from peers.check(survey, context, is_running)
    yield timekeeping.check_clock(credential, context, survey)


def examine(path: Path, wait_s: float) -> Iterator[Finding]:
    try:
        config: AnyConfig = running.load_role(path, "vehicle", "station", "cloudlet")
    except InputError as error:
        remedy = "Correct it; docs/reference.md has every key."
        if not os.access(path, os.R_OK):
            remedy = "Check the path, and run this as root or as the daemon's user."
        yield Finding("config", "failed", str(error), remedy)
        return
    yield _check_config(path, config)
    yield files.check_disk(config)
    status = yield from _check_daemon(config)
    if (membership := (yield from _check_keys(path, config))) is not None:
        yield from _check_member(path, config, membership, status is not None, wait_s)
    if isinstance(config, VehicleConfig):
        yield from car.check(config, status, wait_s)
    elif isinstance(config, StationConfig):
        yield from station.check(config, status)
