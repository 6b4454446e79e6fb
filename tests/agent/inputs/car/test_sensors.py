"""The readers, on real sockets and serial lines, as `doctor` sees them."""

import asyncio
import json
import os
import pty
import tty
from contextlib import ExitStack
from pathlib import Path

import pytest
from msgspec.structs import replace

from agent.config import Battery, VehicleConfig
from agent.inputs.car import bus
from agent.inputs.car.config import CanInput, GpsInput
from agent.inputs.car.probe import findings_of
from agent.inputs.car.sensors import Sensors
from common.config import load_config
from common.errors import InputError
from common.tasks import race
from firmware_sim.broker import free_port
from firmware_sim.hardware import gps
from firmware_sim.hardware.car import Point, SimulatedCar
from firmware_sim.hardware.ecu import DBC_FILE, Ecu
from firmware_sim.hardware.pack import SteppedPack
from firmware_sim.hardware.wires import SocketcandWire, Wire
from tests.support import REPOSITORY

CAR = SimulatedCar(Point(56.46, -2.97), SteppedPack(0.9, 0.42, 17.0))
EXAMPLE = load_config(REPOSITORY / "deploy/vehicle.example.toml", VehicleConfig)
CAN = CanInput(dbc_file=DBC_FILE, profile="simulated")


async def findings(until, can=None, gps=None, say=lambda: None, **more):
    config = replace(EXAMPLE, can=can, gps=gps, **more)
    sensors = Sensors(config)

    async def speak():
        async with asyncio.timeout(60):
            while not until(sensors):
                say()
                await asyncio.sleep(0.02)

    await race(sensors.run(), speak())
    return {each.check: (each.state, each.detail) for each in findings_of(config, sensors)}


@pytest.fixture
def serial_line():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    yield ours, os.ttyname(theirs)
    os.close(ours)
    os.close(theirs)


async def test_nmea_from_a_serial_port(serial_line):
    line, device = serial_line
    found = await findings(
        lambda sensors: sensors.gps.taken,
        gps=GpsInput(nmea_device=Path(device)),
        say=lambda: os.write(
            line, b"\xff\x00junk\r\n" + gps.nmea_sentence(CAR, 1.8e9, has_fix=True)
        ),
    )
    assert found == {"gps": ("ok", "it has a fix")}


async def test_a_serial_adapter_is_opened_listen_only_and_given_no_frame(serial_line, monkeypatch):
    monkeypatch.setattr("can.interfaces.slcan.time.sleep", lambda _: None)
    line, device = serial_line
    frames = [frame for frame in Ecu(CAR).frames() if not frame.is_extended_id]
    spelt = "".join(f"t{f.arbitration_id:03X}{f.dlc}{f.data.hex()}\r" for f in frames).encode()
    found = await findings(
        lambda sensors: sensors.can.taken > 12,
        can=replace(CAN, interface="slcan", channel=device),
        say=lambda: os.write(line, spelt),
        battery=Battery(rated_ah=150),
    )
    assert found["bus"][0] == "ok"
    assert "charge_level 0.42" in found["bus"][1]
    assert found["battery"] == (
        "failed",
        f"{(volts := CAR.pack.voltage_v):.0f} V makes {volts:.0f} V a cell",
    )
    assert set(os.read(line, 999).split()) == {b"C", b"S6", b"L"}


async def test_a_silent_bus_the_wrong_bus_and_a_gps_with_no_fix():
    with ExitStack() as stack:
        frames, lines = SocketcandWire(), Wire()
        for wire in (frames, lines):
            await wire.open("127.0.0.1")
            stack.callback(wire.close)
        can = replace(CAN, interface="socketcand", server=frames.address)
        found = await findings(
            lambda sensors: sensors.gps.heard_at,
            can,
            GpsInput(nmea_server=lines.address),
            lambda: lines.send(gps.nmea_sentence(CAR, 1.8e9, has_fix=False)),
        )
        assert found == {"bus": ("warning", "no frames"), "gps": ("warning", "no fix")}
        other = [Ecu(CAR).frame("Steering", SteeringAngle=1)]
        found = await findings(
            lambda s: s.can.heard_at, can, say=lambda: frames.send_frames(other, 0)
        )
        assert "no credible current_a, voltage_v, charge_level" in found["bus"][1]
        assert frames.overheard == 0


async def test_sources_that_are_not_there_are_named(tmp_path):
    server = f"127.0.0.1:{free_port()}"
    found = await findings(
        lambda sensors: sensors.can.fault and sensors.gps.fault,
        replace(CAN, interface="socketcand", server=server),
        GpsInput(nmea_device=tmp_path / "ttyUSB0"),
    )
    assert found["bus"] == ("failed", f"{server}: [Errno 111] Connection refused")
    assert "No such file" in found["gps"][1]


@pytest.mark.parametrize(
    ("link", "is_refused"),
    [
        ({"info_kind": "can", "info_data": {"ctrlmode": ["FD", "LISTEN-ONLY"]}}, False),
        ({"info_kind": "vcan"}, False),
        ({"info_kind": "can", "info_data": {"ctrlmode_supported": ["LISTEN-ONLY"]}}, True),
        ({}, True),
    ],
)
def test_an_interface_that_could_wake_the_car_is_refused(write, monkeypatch, link, is_refused):
    ip = write("#!/bin/sh", f"echo '{json.dumps([{'linkinfo': link}])}'", name="ip")
    ip.chmod(0o700)
    monkeypatch.setenv("PATH", str(ip.parent))
    monkeypatch.setattr("can.Bus", lambda *_, **options: options)
    if is_refused:
        with pytest.raises(InputError, match="can0 is not listen-only"):
            bus.open_bus(CAN, {(257, False)})
    else:
        assert bus.open_bus(CAN, {(257, False)})["can_filters"][0]["can_id"] == 257


def test_a_baud_rate_that_would_go_unused_is_refused():
    with pytest.raises(ValueError, match="only for an `nmea_device`"):
        GpsInput(baud=4800)


async def test_a_gpsd_with_no_receiver_is_complained_of_once(monkeypatch):
    told, greetings = [], iter(range(3))

    async def listen(_, receive):
        if next(greetings, None) is not None:
            receive(b'{"class":"VERSION"}')
            raise InputError("it says nothing")
        raise EOFError

    monkeypatch.setattr("agent.inputs.car.gps.listen", listen)
    monkeypatch.setattr("agent.inputs.car.sensors.FIRST_RETRY_S", 0)
    sensors = Sensors(replace(EXAMPLE, can=None, gps=GpsInput()))
    sensors.on_fault = told.append
    with pytest.raises(EOFError):
        await sensors.run()
    assert told == ["cannot read the GPS: it says nothing"]
