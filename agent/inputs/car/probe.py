"""`doctor`'s look at the bus and the GPS."""

import asyncio
from collections.abc import Iterator

from agent.clock import uptime
from agent.config import VehicleConfig
from agent.inputs.car.profile import REQUIRED
from agent.inputs.car.sensors import Sensors
from common.battery.stretches import CELL_VOLTS
from common.errors import InputError
from common.findings import Finding
from common.tasks import race


def _bus(config: VehicleConfig, sensors: Sensors) -> Iterator[Finding]:
    health, signals, now = sensors.can, sensors.observer.signals, uptime()
    values = {name: signals.value(name, now) for name in sensors.profile.signals}
    if health.fault is not None:
        yield Finding("bus", "failed", health.fault, "Check the adapter, and `[can]`.")
    elif health.heard_at is None:
        remedy = "A parked car is silent, so switch it on. Else check the wiring and the bit rate."
        yield Finding("bus", "warning", "no frames", remedy)
    elif missing := [name for name in REQUIRED if values[name] is None]:
        remedy = "Check that this is the battery's bus, and the profile and DBC file this car's."
        yield Finding("bus", "failed", f"frames, but no credible {', '.join(missing)}", remedy)
    else:
        read = (f"{name} {value:.4g}" for name, value in values.items() if value is not None)
        yield Finding("bus", "ok", ", ".join(read))
    if config.battery is not None and (volts := values["voltage_v"]):
        cell_v = volts / config.battery.cells_in_series
        if not CELL_VOLTS[0] <= cell_v <= CELL_VOLTS[1]:
            detail = f"{volts:.0f} V makes {cell_v:.3g} V a cell"
            yield Finding("battery", "failed", detail, "Correct `cells_in_series`.")


def _gps(sensors: Sensors) -> Finding:
    health = sensors.gps
    if health.fault is not None or health.heard_at is None:
        remedy = "Check the receiver, that gpsd runs if it is used, and `[gps]`."
        return Finding("gps", "failed", health.fault or "it says nothing", remedy)
    if health.taken:
        return Finding("gps", "ok", "it has a fix")
    if health.bad:
        return Finding("gps", "failed", "its lines are garbled", "Check `baud`, and the protocol.")
    remedy = "Give the antenna a view of the sky. An NMEA receiver has to send RMC."
    return Finding("gps", "warning", "no fix", remedy)


def findings_of(config: VehicleConfig, sensors: Sensors) -> list[Finding]:
    findings = list(_bus(config, sensors)) if config.can else []
    return [*findings, _gps(sensors)] if config.gps else findings


async def probe(config: VehicleConfig, wait_s: float) -> list[Finding]:
    """It opens both itself, so it would take a serial port's data from a running agent."""
    findings = [
        Finding(check, "warning", f"the config has no [{section}]", "Add one, or use `agent send`.")
        for check, section, given in (("bus", "can", config.can), ("gps", "gps", config.gps))
        if given is None
    ]
    if config.can is None and config.gps is None:
        return findings
    try:
        sensors = Sensors(config)
    except InputError as error:
        return [*findings, Finding("bus", "failed", str(error), "Correct `[can]`, or that file.")]
    await race(sensors.run(), asyncio.sleep(wait_s))
    return findings + findings_of(config, sensors)
