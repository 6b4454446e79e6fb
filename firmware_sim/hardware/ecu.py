"""The simulated car's control units: its state as CAN frames, under their own DBC file."""

from pathlib import Path

import can

from agent.inputs.car.decoding import load_dbc
from firmware_sim.hardware.car import SimulatedCar

DBC_FILE = Path(__file__).with_name("car.dbc")
NOT_READY = {"PackVoltage": 1310.7, "PackCurrent": -3276.8, "PlugInserted": 0}


class Ecu:
    def __init__(self, car: SimulatedCar) -> None:
        self._car = car
        self._database = load_dbc(DBC_FILE)
        self._was_awake = False

    def frame(self, name: str, **signals: float) -> can.Message:
        message = self._database.get_message_by_name(name)
        return can.Message(
            arbitration_id=message.frame_id,
            is_extended_id=message.is_extended_frame,
            data=message.encode(signals),
        )

    def frames(self) -> list[can.Message]:
        """One of each, or none while the car sleeps. On waking, placeholders come first."""
        car, pack = self._car, self._car.pack
        is_waking, self._was_awake = not self._was_awake, car.is_awake
        if not car.is_awake:
            return []
        power = {"PackVoltage": pack.voltage_v, "PackCurrent": -pack.current_a}
        return [
            *([self.frame("PackPower", **NOT_READY)] if is_waking else []),
            self.frame("Wheels", VehicleSpeed=car.speed_kmh),
            self.frame("PackState", Page=0, StateOfCharge=100 * pack.level),
            self.frame("PackState", Page=1, PackTemperature=pack.celsius),
            self.frame("Cabin", AmbientTemperature=pack.celsius, FuelLevel=100 * car.fuel_level),
            self.frame("Steering", SteeringAngle=0),
            self.frame("PackPower", PlugInserted=car.is_plugged, **power),
        ]

    def bad_frames(self) -> list[can.Message]:
        """One that is cut short, two that cannot be true, and an error frame."""
        short = self.frame("PackPower", PackVoltage=300, PackCurrent=-900, PlugInserted=1)
        return [
            can.Message(
                arbitration_id=short.arbitration_id, is_extended_id=False, data=short.data[:4]
            ),
            self.frame("PackState", Page=0, StateOfCharge=600),
            self.frame("Wheels", VehicleSpeed=650),
            can.Message(arbitration_id=4, is_error_frame=True),
        ]
