"""A vehicle on the bench: a simulated car, wired to a real agent by CAN and GPS."""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import can
import msgspec

from common.errors import InputError
from firmware_sim.battery.packs import BATTERY
from firmware_sim.hardware import gps
from firmware_sim.hardware.car import Point, SimulatedCar
from firmware_sim.hardware.ecu import DBC_FILE, Ecu
from firmware_sim.hardware.pack import NOMINAL_KWH, SteppedPack
from firmware_sim.hardware.wires import GpsdWire, SocketcandWire, Wire
from firmware_sim.rig.daemon import Daemon
from firmware_sim.rig.devices import Config, Device
from firmware_sim.rig.scenario import Vehicle

INLET_KW = 50.0
TANK_LITRES = 40.0


class BenchVehicle(Device):
    def __init__(self, spec: Vehicle, daemon: Daemon, now: Callable[[], float]) -> None:
        super().__init__(spec.id, daemon, now)
        pack = SteppedPack(spec.health, spec.charge_level, spec.celsius)
        self.car = SimulatedCar(Point(*spec.at), pack, spec.fuel_level or 0.0)
        self.spec = spec
        self._ecu = Ecu(self.car)
        self._bus = SocketcandWire()
        self._real_bus: can.BusABC | None = None
        self._transmitted = 0
        self._gps = GpsdWire() if spec.gps == "gpsd" else Wire()
        self._advanced_to: float | None = None

    async def wire_up(self, address: str, stack: AsyncExitStack) -> Config:
        for wire in (self._bus, self._gps):
            await wire.open(address)
            stack.callback(wire.close)
        await self.daemon.machine.write(DBC_FILE.name, DBC_FILE.read_bytes())
        bus: Config = {"interface": "socketcand", "server": self._bus.address}
        if self.spec.host is not None and self.spec.host.can is not None:
            ours, theirs = self.spec.host.can
            try:
                self._real_bus = stack.enter_context(can.Bus(ours, "socketcan", ignore_config=True))
            except (OSError, can.CanError) as error:
                raise InputError(f"{ours}: {error}") from None
            bus = {"channel": theirs, "may_acknowledge": True}
        car: Config = {"battery_kwh": NOMINAL_KWH, "plugs": {"ccs2": INLET_KW}}
        if self.spec.fuel_level is not None:
            car["tank"] = {"litres": TANK_LITRES, "litres_per_km": 0.06, "fuels": ["e10"]}
        return {
            "car": car,
            "battery": msgspec.to_builtins(BATTERY),
            "can": bus | {"profile": "simulated", "dbc_file": DBC_FILE.name},
            "gps": {"gpsd" if self.spec.gps == "gpsd" else "nmea_server": self._gps.address},
        }

    def advance(self) -> None:
        now = self.now()
        self.car.advance(now - (self._advanced_to or now))
        self._advanced_to = now

    @property
    def is_on_the_bus(self) -> bool:
        return self.car.is_awake and "bus_silence" not in self.faults

    def speak(self) -> None:
        frames, now = self._ecu.frames(), self.now()
        say = gps.gpsd_report if self.spec.gps == "gpsd" else gps.nmea_sentence
        line = say(self.car, now, has_fix="lost_fix" not in self.faults)
        if "bad_frames" in self.faults:
            frames += self._ecu.bad_frames()
            # A line that has lost its end, before each good one.
            line = line[:-12] + b"\r\n" + line
        self._gps.send(line)
        if self.is_on_the_bus:
            self.send(frames)

    def send(self, frames: list[can.Message]) -> None:
        if self._real_bus is None:
            self._bus.send_frames(frames, self.now())
            return
        # Nobody acknowledges while the board is off.
        with suppress(can.CanOperationError):
            for frame in (frame for frame in frames if not frame.is_error_frame):
                self._real_bus.send(frame)
            while heard := self._real_bus.recv(0):
                self._transmitted += not heard.is_error_frame

    async def has_heard(self, since: float) -> bool:
        """Whether its agent has had the bus and the GPS since then."""
        # Taken before asking, or a slow answer would make an old word pass for a new one.
        oldest_s = self.now() - since
        inputs = (await self.status()).get("inputs")
        ages_s = [inputs[name]["silent_s"] for name in self._live_inputs()] if inputs else [None]
        return all(age_s is not None and age_s < oldest_s for age_s in ages_s)

    def _live_inputs(self) -> list[str]:
        return ["gps", "can"] if self.is_on_the_bus else ["gps"]

    async def is_up(self) -> bool:
        has_bus = self._real_bus is not None or self._bus.has_listener
        return has_bus and self._gps.has_listener and await self.has_heard(since=0.0)

    @property
    def transmitted(self) -> int:
        """How much its agent has put on the bus."""
        return self._transmitted + self._bus.overheard

    def hardware(self) -> dict[str, object]:
        return super().hardware() | {
            "charge_level": self.car.pack.level,
            "health": self.car.pack.health,
            "is_awake": self.car.is_awake,
        }
