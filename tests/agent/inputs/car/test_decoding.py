import lzma
import re
from collections import defaultdict

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.inputs.car.config import CanInput
from agent.inputs.car.decoding import Decoder, load_dbc
from agent.inputs.car.profile import CREDIBLE, load_profile
from common.errors import InputError
from firmware_sim.hardware.car import Point, SimulatedCar
from firmware_sim.hardware.ecu import DBC_FILE, Ecu
from firmware_sim.hardware.pack import SteppedPack

# An identifier and its bytes, as candump, OVMS and the analyser write them.
FRAME = re.compile(
    r"(?:can0 +(\w{3}) +\[\d] |1R11 (\w{3})|\t0x(\w{8})\t\d\t0x)((?: ?[0-9A-Fa-f]{2}\b)+)"
)
SIGNALS = """
[signals]
current_a = { signal = "PackCurrent" }
voltage_v = { signal = "PackVoltage" }
"""


def decoder_for(dbc_file, **profile):
    return Decoder(load_profile(CanInput(dbc_file=dbc_file, **profile)), dbc_file)


@pytest.fixture
def capture(published):
    def decode(name, dbc="EV-can_ZE1.dbc"):
        decoder = decoder_for(published(f"vehicle/leaf_can/{dbc}"), profile="nissan-leaf")
        path, values = published(f"vehicle/leaf_can/{name}"), defaultdict(list)
        content = lzma.decompress(path.read_bytes()) if name.endswith("xz") else path.read_bytes()
        for *ids, data in FRAME.findall(content.decode()):
            frame_id, data = int("".join(ids), 16), bytes.fromhex(data)
            frame = can.Message(arbitration_id=frame_id, is_extended_id=False, data=data)
            for quantity, value in decoder.decode(frame):
                values[quantity].append(value)
        assert decoder.bad_frames == 0
        return {name: pytest.approx((min(each), max(each))) for name, each in values.items()}

    return decode


def test_a_battery_on_the_bench(capture):
    ranges = capture("ze1_battery_only.candump.txt")
    assert (ranges["voltage_v"], ranges["charge_level"]) == ((388.5, 389), (0.866, 0.866))


def test_a_quick_charge(capture):
    ranges = capture("ze1_quick_charge.candump.txt.xz")
    assert (ranges["current_a"], ranges["charge_level"]) == ((-0.5, 34), (0.663, 0.692))
    assert ranges["speed_kmh"] == (0, 0)


def test_a_drive(capture):
    ranges = capture("ze1_eco.tsv.xz")
    assert (ranges["current_a"], ranges["charge_level"]) == ((-430, 61.5), (0.918, 0.926))
    assert ranges["speed_kmh"] == (0, 126.8085)


@pytest.mark.parametrize("dbc", ["EV-can_ZE1.dbc", "EV-can_AZE0.dbc"])
def test_placeholders_are_passed_over_and_overlapping_signals_are_read(capture, dbc):
    ranges = capture("env200_ac_charge.crtd.xz", dbc)
    assert (ranges["voltage_v"], ranges["current_a"]) == ((358, 359), (-3.5, 5.5))
    assert (ranges["charge_level"], ranges["outside_temperature_c"]) == ((0.584, 0.585), (13.5, 14))
    # It is in the message on which strict parsing fails.
    assert ranges["battery_health"] == (0.94, 0.94)


def test_another_makers_file_loads(published):
    assert load_dbc(published("vehicle/opendbc/gm_global_a_high_voltage_management.dbc")).messages


def test_the_simulated_cars_frames_decode_to_its_state():
    car = SimulatedCar(Point(0, 0), SteppedPack(0.9, 0.42, 17.0), fuel_level=0.3)
    car.drive(Point(1, 1), 80)
    decoder, ecu = decoder_for(DBC_FILE, profile="simulated"), Ecu(car)
    values = [each for frame in ecu.frames() for each in decoder.decode(frame)]
    truth = {"current_a": car.pack.current_a, "voltage_v": car.pack.voltage_v, "plugged": 0}
    truth |= {"speed_kmh": 80, "charge_level": 0.42, "fuel_level": 0.3}
    truth |= {"battery_temperature_c": 17, "outside_temperature_c": 17}
    assert dict(values) == pytest.approx(truth, rel=0.003)
    assert (len(values), decoder.bad_frames) == (len(truth) + 1, 0)
    assert [each for frame in ecu.bad_frames() for each in decoder.decode(frame)] == []
    assert decoder.bad_frames == 4


SIMULATED = decoder_for(DBC_FILE, profile="simulated")


@given(st.sampled_from(sorted(SIMULATED.frame_ids)), st.binary(max_size=9))
def test_no_frame_raises_or_gives_an_incredible_value(frame_id, data):
    frame = can.Message(arbitration_id=frame_id[0], is_extended_id=frame_id[1], data=data)
    assert all(CREDIBLE[q][0] <= value <= CREDIBLE[q][1] for q, value in SIMULATED.decode(frame))


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("", "lacks charge_level"),
        ('charge_level = { signal = "Soc" }', "no signal Soc"),
        ('charge = { signal = "StateOfCharge" }', "Invalid enum value 'charge'"),
        ('charge_level = { signal = "StateOfCharge", message = "Cabin" }', "no signal"),
        ('charge_level = { signal = "StateOfCharge", scale = nan }', "scale"),
    ],
)
def test_a_bad_profile_is_refused_by_cause(write, rest, cause):
    with pytest.raises(InputError, match=cause):
        decoder_for(DBC_FILE, profile_file=write("format = 1", SIGNALS, rest, name="car.toml"))


def test_a_dbc_file_as_windows_saves_it_loads_and_another_file_is_refused(tmp_path):
    saved = tmp_path / "car.dbc"
    text = DBC_FILE.read_text().replace("degC", "°C").replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "cp1252"):
        saved.write_bytes(text.encode(encoding))
        assert decoder_for(saved, profile="simulated").frame_ids == SIMULATED.frame_ids
    saved.write_text(text.replace("SteeringAngle", "VehicleSpeed"))
    with pytest.raises(InputError, match="is in Wheels, Steering; give the profile a `message`"):
        decoder_for(saved, profile="simulated")
    saved.write_text("id,value\n1,2\n")
    with pytest.raises(InputError, match="not a DBC file"):
        decoder_for(saved, profile="simulated")


def test_a_scale_too_large_for_a_float_makes_a_bad_frame(write):
    text = DBC_FILE.read_text().replace("(0.02,0)", f"({'9' * 400},0)")
    decoder = decoder_for(write(text, name="car.dbc"), profile="simulated")
    frame = Ecu(None).frame("PackPower", PackVoltage=300, PackCurrent=0, PlugInserted=0)
    assert "voltage_v" not in dict(decoder.decode(frame))
    assert decoder.bad_frames == 1


@pytest.mark.parametrize(
    ("good", "huge", "line"),
    [("PackPower: 6", "PackPower: 4096", 9), ("0|16@", "32760|16@", 10), ("|1@", "|32760@", 12)],
)
def test_a_length_that_could_fill_the_memory_is_refused(write, good, huge, line):
    with pytest.raises(InputError, match=f"line {line}: a message of over 4095 bytes"):
        load_dbc(write(DBC_FILE.read_text().replace(good, huge)))
