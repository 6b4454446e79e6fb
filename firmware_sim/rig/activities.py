"""What a driver does. Each is a generator, and time passes wherever it yields."""

import math
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from common.errors import InputError
from common.geo import distance_km
from firmware_sim.hardware.car import Point
from firmware_sim.rig.stations import FUEL, BenchStation, ChargingSite, FuelSite
from firmware_sim.rig.vehicles import INLET_KW, TANK_LITRES, BenchVehicle

# Assumed: the share of the metered energy that reaches the pack, and a pump's flow.
EFFICIENCY = 0.94
LITRES_PER_S = 0.5
METER_EVERY_S = 60.0
# Traffic makes the speed swing by this share.
SWING = 0.25

Activity = AsyncIterator[None]
S = TypeVar("S", bound=BenchStation)


def station_at(vehicle: BenchVehicle, stations: Iterable[object], kind: type[S]) -> S:
    for station in stations:
        if isinstance(station, kind) and distance_km(vehicle.car.position, station.position) < 0.1:
            return station
    raise InputError(f"{vehicle.name} is not at a station of that kind; drive it to one first")


async def drive(vehicle: BenchVehicle, to: Point, speed_kmh: float) -> Activity:
    car, started_at = vehicle.car, vehicle.now()
    # Switching on wakes the bus.
    car.halt()
    yield
    while car.position != to:
        if not car.pack.level:
            raise InputError(f"{vehicle.name} has run flat")
        car.drive(to, speed_kmh * (1 + SWING * math.sin((vehicle.now() - started_at) / 40)))
        yield
    car.halt()
    yield


async def _queue_at(station: BenchStation) -> Activity:
    while not station.free_ports:
        yield


async def charge(vehicle: BenchVehicle, site: ChargingSite, to_level: float) -> Activity:
    async for _ in _queue_at(site):
        yield
    car, port = vehicle.car, site.free_ports.pop(0)
    charger, connector = site.connector(port)
    car.plug_in()
    yield
    await charger.start(connector)
    metered_kwh, metered_at = 0.0, vehicle.now()
    while True:
        is_done = car.pack.level >= to_level
        if is_done or vehicle.now() - metered_at >= METER_EVERY_S:
            delivered_kwh = car.charged_kwh / EFFICIENCY
            await charger.deliver(connector, delivered_kwh - metered_kwh)
            metered_kwh, metered_at = delivered_kwh, vehicle.now()
        if is_done:
            break
        car.pack.charge_at(min(site.spec.power_kw, INLET_KW) * EFFICIENCY)
        yield
    car.unplug()
    await charger.stop(connector)
    site.free_ports.append(port)
    yield


async def refuel(vehicle: BenchVehicle, site: FuelSite, to_level: float) -> Activity:
    """With the ignition off, so the agent sees only the gauge before and after."""
    async for _ in _queue_at(site):
        yield
    car, port = vehicle.car, site.free_ports.pop(0)
    litres = max(0.0, to_level - car.fuel_level) * TANK_LITRES
    car.halt()
    yield
    car.idle_s, ends_at = math.inf, vehicle.now() + litres / LITRES_PER_S
    await site.forecourt.start(port + 1, FUEL)
    while vehicle.now() < ends_at:
        yield
    await site.forecourt.stop(port + 1, litres)
    car.fuel_level += litres / TANK_LITRES
    car.halt()
    site.free_ports.append(port)
    yield
