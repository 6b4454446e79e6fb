"""Checks on a vehicle's bus and GPS."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from agent.config import VehicleConfig
from agent.inputs.car.probe import probe
from common.findings import Finding

# A receiver speaks every second, and so does a car that is switched on.
SILENT_S = 10.0


def _as_the_agent_reports(check: str, health: Mapping[str, Any] | None) -> Finding:
    if health is None:
        return Finding(check, "warning", "the running agent does not read it", "Restart the agent.")
    remedy = "Stop the agent and run this again, for a closer look."
    if health["fault"] is not None:
        return Finding(check, "failed", health["fault"], remedy)
    if health["silent_s"] is None or health["silent_s"] > SILENT_S:
        return Finding(check, "warning", "the running agent hears nothing from it", remedy)
    if not health["taken"]:
        return Finding(check, "warning", "the running agent gets nothing of use from it", remedy)
    return Finding(check, "ok", "the running agent is reading it")


def check(config: VehicleConfig, status: dict[str, Any] | None, wait_s: float) -> Iterator[Finding]:
    """A serial port gives each byte to one reader, so one that the agent holds is left alone."""
    held: dict[str, Finding] = {}
    if status is not None:
        inputs = status.get("inputs", {})
        if config.can is not None and config.can.interface == "slcan":
            held["bus"] = _as_the_agent_reports("bus", inputs.get("can"))
            config = replace(config, can=None)
        if config.gps is not None and config.gps.nmea_device is not None:
            held["gps"] = _as_the_agent_reports("gps", inputs.get("gps"))
            config = replace(config, gps=None)
    yield from (held.get(each.check, each) for each in asyncio.run(probe(config, wait_s)))
