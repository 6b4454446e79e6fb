"""Plays one step of a scenario on the bench."""

import signal
from functools import partial

from common.errors import InputError
from common.model.privacy import SMALLEST_COHORT
from firmware_sim.hardware.car import Point
from firmware_sim.rig import activities
from firmware_sim.rig import scenario as steps
from firmware_sim.rig.bench import Bench
from firmware_sim.rig.devices import Device
from firmware_sim.rig.expectations import expect
from firmware_sim.rig.machines import LocalMachine
from firmware_sim.rig.stations import BenchStation, ChargingSite, FuelSite
from firmware_sim.rig.vehicles import BenchVehicle


async def play(bench: Bench, step: steps.Step) -> None:
    """Raises StepFailedError, or InputError for a step that makes no sense at this point."""
    match step:
        case steps.Drive() | steps.Charge() | steps.Refuel():
            await _begin(bench, step)
        case steps.Wait():
            await bench.pass_time(step.minutes and bench.now() + 60 * step.minutes)
        case steps.FinishRound():
            await _finish_round(bench)
        case steps.SetPrice():
            site = bench.devices[step.of]
            assert isinstance(site, FuelSite)
            await site.set_price(step.price)
        case steps.Fault() | steps.Mend():
            await _set_fault(bench, bench.devices[step.of], step)
        case steps.Expect():
            await expect(bench.devices[step.of], step, bench.scenario.patience_s)


def _activity(
    bench: Bench, vehicle: BenchVehicle, step: steps.Drive | steps.Charge | steps.Refuel
) -> activities.Activity:
    devices = bench.devices.values()
    if isinstance(step, steps.Charge):
        site = activities.station_at(vehicle, devices, ChargingSite)
        return activities.charge(vehicle, site, step.to_level)
    if isinstance(step, steps.Refuel):
        forecourt = activities.station_at(vehicle, devices, FuelSite)
        return activities.refuel(vehicle, forecourt, step.to_level)
    if not isinstance(step.to, str):
        return activities.drive(vehicle, Point(*step.to), step.speed_kmh)
    station = bench.devices[step.to]
    assert isinstance(station, BenchStation)
    return activities.drive(vehicle, station.position, step.speed_kmh)


async def _begin(bench: Bench, step: steps.Drive | steps.Charge | steps.Refuel) -> None:
    for vehicle in (each for each in bench.vehicles if each.name in (step.vehicles or [each.name])):
        if vehicle.name in bench.activities:
            raise InputError(f"{vehicle.name} is still busy; put a `wait` first")
        bench.activities[vehicle.name] = _activity(bench, vehicle, step)
    if step.wait:
        await bench.pass_time()


async def _finish_round(bench: Bench) -> None:
    """The one that learns from the visits made so far. With too few cars it makes no model."""
    number = bench.schedule.period(bench.now())

    async def has_delivered(car: Device, uploads_before: int) -> bool:
        status = await car.status()
        is_made = bool(status) and status["privacy"]["uploads"] > uploads_before
        return is_made and not status["outbox"]["messages"]

    async def has_model(device: Device) -> bool:
        return (await device.status()).get("model_round") == number

    cars = [car for car in bench.vehicles if car.should_answer]
    uploads = [(await car.daemon.machine.ask("status"))["privacy"]["uploads"] for car in cars]
    await bench.pass_time(bench.schedule.opens_at(number))
    for car, before in zip(cars, uploads, strict=True):
        await bench.until(f"{car.name}'s upload", partial(has_delivered, car, before))
    if len(cars) < SMALLEST_COHORT:
        return
    await bench.pass_time(bench.schedule.settles_at(number))
    for device in (each for each in bench.devices.values() if each.should_answer):
        await bench.until(f"{device.name} to have the model", partial(has_model, device))


async def _set_fault(bench: Bench, device: Device, step: steps.Fault | steps.Mend) -> None:
    """The faults of a bus and a GPS need nothing more than being listed."""
    daemon, is_on = device.daemon, isinstance(step, steps.Fault)
    if is_on == (step.kind in device.faults):
        raise InputError(f"{device.name} has {'that fault already' if is_on else 'no such fault'}")
    device.faults ^= {step.kind}
    match step.kind:
        case "power_cut" if is_on:
            await daemon.stop(signal.SIGKILL, bench.scenario.patience_s)
        case "full_disk":
            daemon.fill_disk(is_full=is_on)
        case "broker_loss":
            await daemon.cut_broker(is_cut=is_on)
        case "clock_jump":
            assert isinstance(daemon.machine, LocalMachine)
            by_s = step.by_s if isinstance(step, steps.Fault) else 0.0
            daemon.machine.clock.set_error(-bench.now() if by_s is None else by_s)
        case "back_office_down":
            assert isinstance(device, ChargingSite)
            await (device.back_office.stop() if is_on else device.back_office.start())
    if not is_on and device.should_answer:
        await bench.switch_on([device])
