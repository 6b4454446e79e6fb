"""The bench: every member's process and hardware, and the time that they share.

On one machine, time is skipped in short strides, and each stride waits until every agent has heard
its car. So an hour takes seconds, and a busy machine changes no result. A device on another host
keeps its own clock, and then time passes as it really does.
"""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from common.config import load_genesis
from common.errors import InputError
from firmware_sim.rig import founding
from firmware_sim.rig.activities import Activity
from firmware_sim.rig.daemon import Daemon
from firmware_sim.rig.devices import Device, until
from firmware_sim.rig.machines import LocalMachine, Machine, RemoteMachine
from firmware_sim.rig.scenario import Host, Scenario
from firmware_sim.rig.stations import ChargingSite, FuelSite
from firmware_sim.rig.vehicles import BenchVehicle

STRIDE_S = 10.0
REAL_STRIDE_S = 0.5
SPEAK_EVERY_S = 0.1


class Bench:
    def __init__(self, scenario: Scenario, folder: Path, logs: Path) -> None:
        self.scenario = scenario
        self.folder = folder
        self.devices: dict[str, Device] = {}
        self.activities: dict[str, Activity] = {}
        self._logs = logs
        self._skipped_s = 0.0

    def now(self) -> float:
        return time.time() + self._skipped_s

    @property
    def vehicles(self) -> list[BenchVehicle]:
        return [each for each in self.devices.values() if isinstance(each, BenchVehicle)]

    async def until(self, what: str, check: Callable[[], Awaitable[object]]) -> None:
        await until(what, check, self.scenario.patience_s)

    async def _daemon(
        self, name: str, stack: AsyncExitStack, host: Host | None = None, group: str = "agent"
    ) -> Daemon:
        machine: Machine
        machine = await RemoteMachine.at(host) if host else LocalMachine(self.folder / name)
        stack.push_async_callback(machine.clear)
        (log := self._logs / f"{name}.log").write_bytes(b"")
        daemon = Daemon(machine, group, log)
        stack.push_async_callback(daemon.stop, signal.SIGKILL, self.scenario.patience_s)
        return daemon

    async def set_up(self, stack: AsyncExitStack) -> None:
        scenario, devices = self.scenario, self.devices
        await founding.found(scenario, self.folder)
        self.schedule = load_genesis(self.folder / "operator/genesis.msgpack").federation.schedule
        for name in scenario.cloudlet_ids:
            devices[name] = Device(name, await self._daemon(name, stack, group="node"), self.now)
        await self.switch_on(devices.values())
        tokens = await founding.invite(scenario, self.folder)
        for car in scenario.vehicles:
            daemon = await self._daemon(car.id, stack, car.host)
            devices[car.id] = BenchVehicle(car, daemon, self.now)
        for site in scenario.stations:
            kind = FuelSite if site.kind == "fuel" else ChargingSite
            daemon = await self._daemon(site.name, stack, site.host)
            devices[site.name] = kind(site, daemon, self.now)
        joining = [device for name, device in devices.items() if name in tokens]
        machines = {device.name: device.daemon.machine for device in joining}
        machines |= {name: LocalMachine(self.folder / name) for name in scenario.spare_ids}
        await _all(machines[name].enrol(tokens[name], scenario.patience_s) for name in tokens)
        for device in joining:
            await device.configure(await device.wire_up(scenario.address, stack))
        stack.callback(asyncio.create_task(self._keep_speaking()).cancel)
        await self.switch_on(joining)

    async def switch_on(self, devices: Iterable[Device]) -> None:
        async def is_up(device: Device) -> bool:
            if device.daemon.crashes:
                last = device.daemon.log.read_text().strip().rpartition("\n")[2]
                raise InputError(f"{device.name} has ended: {last}")
            return await device.is_up()

        for device in devices:
            device.daemon.start()
        for device in (device for device in devices if device.should_answer):
            await self.until(f"{device.name} to come up", partial(is_up, device))

    async def _keep_speaking(self) -> None:
        while True:
            for vehicle in self.vehicles:
                vehicle.advance()
                vehicle.speak()
            await asyncio.sleep(SPEAK_EVERY_S)

    async def _skip(self, seconds: float) -> None:
        if self.scenario.remote:
            await asyncio.sleep(seconds)
            return
        self._skipped_s += seconds
        for device in self.devices.values():
            assert isinstance(device.daemon.machine, LocalMachine)
            device.daemon.machine.clock.set_skipped(self._skipped_s)

    async def _stride(self, seconds: float) -> None:
        before = self.now()
        await self._skip(seconds)
        for vehicle in self.vehicles:
            vehicle.advance()
        for name, activity in list(self.activities.items()):
            if await anext(activity, False) is False:
                del self.activities[name]
        for vehicle in self.vehicles:
            vehicle.speak()
        for vehicle in () if self.scenario.remote else self.vehicles:
            heard = partial(vehicle.has_heard, before + seconds / 2)
            if vehicle.should_answer:
                await self.until(f"{vehicle.name} to hear its car", heard)

    async def pass_time(self, until_time: float | None = None) -> None:
        """Until then, or else until every activity has ended."""
        stride_s = REAL_STRIDE_S if self.scenario.remote else STRIDE_S
        while self.activities if until_time is None else self.now() < until_time:
            is_quiet = not self.activities and not any(v.car.is_awake for v in self.vehicles)
            left_s = 0.0 if until_time is None else until_time - self.now()
            await self._stride(max(stride_s, left_s) if is_quiet else stride_s)


async def _all(work: Iterable[Awaitable[None]]) -> None:
    """Lets each end before it raises, so that no process is left behind."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if outcome is not None:
            raise outcome


@asynccontextmanager
async def open_bench(scenario: Scenario, folder: Path, logs: Path) -> AsyncIterator[Bench]:
    """On leaving, it kills whatever it has started."""
    async with AsyncExitStack() as stack:
        bench = Bench(scenario, folder, logs)
        await bench.set_up(stack)
        yield bench
