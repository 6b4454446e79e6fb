"""What a device hears from its surroundings: NMEA, gpsd, CAN and its DBC file, pumps, and OSRM."""

import math
import struct
from functools import partial, reduce
from operator import xor
from types import SimpleNamespace

import can
from msgspec.structs import replace

from agent.inputs.car import decoding
from agent.inputs.car.fixes import Fix, from_gpsd, from_nmea
from agent.inputs.car.observer import Observer
from agent.inputs.car.profile import CREDIBLE, SHIPPED, Profile
from agent.inputs.site.config import PumpsInput
from agent.inputs.site.pumps import PumpEndpoint
from agent.vehicle.osrm import drives_in
from common.config import load_config
from common.errors import InputError
from common.site import Bank, Product
from tests.fuzz.cores import TOWN, founding, require_sound, require_valid
from tests.fuzz.forms import as_bytes, as_cells, as_json, as_lines_of
from tests.fuzz.samples import AT, documents, lines
from tests.fuzz.target import Decoder, written
from tests.support import REPOSITORY
from tests.support.federation import Bench

WORDS = (
    *("GNRMC", "N", "S", "E", "W", "A", "V", "$", "*", "9000.0", "18000.00", "235960", "TPV"),
    *("start", "stop", "e10", "b7", "SG_", "BO_", "M", "m1", "m1M", "@0-", "SIG_VALTYPE_ 257 "),
    *("SIG_VALTYPE_ 257 PackVoltage : 1;", "SG_MUL_VAL_ 258 StateOfCharge Page 0-3;"),
)
DBC = REPOSITORY / "firmware_sim" / "hardware" / "car.dbc"
PROFILE = load_config(SHIPPED / "simulated.toml", Profile)
CAR = next(car for car in TOWN.cars if car.tank)
BUS = decoding.Decoder(PROFILE, DBC)
FRAME_IDS = sorted(BUS.frame_ids)
HERE = Fix(56.46, -2.97, 0.0, None)
# The seconds since the last frame, which of the profile's messages it is, its length, and its data.
FRAME = struct.Struct("<BBB8s")
_CHARGING = FRAME.pack(20, 0, 6, struct.pack("<HhB", 18_000, -1000, 1))
FRAMES = b"".join(
    (
        FRAME.pack(0, 1, 4, struct.pack(">BH", 0, 4000)),
        FRAME.pack(0, 3, 3, struct.pack("<BH", 100, 200)),
        FRAME.pack(0, 2, 2, struct.pack(">H", 3000)),
        FRAME.pack(10, 2, 2, bytes(2)),
        FRAME.pack(20, 0, 6, struct.pack("<HhB", 18_000, 0, 1)),
        (_CHARGING + FRAME.pack(0, 2, 2, bytes(2))) * 8,
        FRAME.pack(9, 3, 3, struct.pack("<BH", 100, 900)),
        FRAME.pack(9, 0, 6, struct.pack("<HhB", 18_000, 500, 0)),
        FRAME.pack(9, 2, 2, struct.pack(">H", 3000)),
    )
)
NMEA = lines(
    "GPRMC,120000.00,A,5627.72,N,00258.20,W,10,,020127,,,A",
    "GPRMC,120001,A,5627.73,N,00258.21,W,,,,,",
)
_TPV = {"class": "TPV", "mode": 3, "lat": 56.46, "lon": -2.97}
GPSD = lines(
    *map(bytes.decode, documents(_TPV | {"speed": 3.5, "time": "2027-01-02T12:00:00Z"}, _TPV))
)
ROADS = {
    "durations": [[0, 60.5, None]],
    "distances": [[0, 900, None]],
    "sources": [{"distance": 3.5}],
    "destinations": [{"distance": 3.5}, {"distance": 10}, {}],
}
PUMPS = b"\n".join(
    documents(
        {"event": "start", "pump": 1, "at": AT - 200, "fuel": "e10"},
        {"event": "stop", "pump": 1, "at": AT - 20, "litres": 31.5},
    )
)


def _look(observer, at, **options):
    for event in observer.events(at, AT, **options):
        require_valid(event)


def _with_checksum(line):
    return from_nmea(b"$%s*%02X\r\n" % (line, reduce(xor, line, 0)))


def check_fixes(read, content, _):
    observer = Observer(replace(CAR, tank=None))
    observer.note("charge_level", 0.5, 0)
    for at, line in enumerate(content.splitlines()):
        try:
            fix = read(line)
        except ValueError:
            raise InputError("counted as a bad line") from None
        if fix is not None:
            require_valid(fix)
            observer.note_fix(fix, at)
            _look(observer, at)


def _play(decoder, content):
    observer, at = Observer(CAR), 0.0
    for pause_s, which, size, data in FRAME.iter_unpack(content[len(content) % FRAME.size :]):
        (frame_id, is_extended), at = FRAME_IDS[which % len(FRAME_IDS)], at + pause_s
        frame = can.Message(arbitration_id=frame_id, is_extended_id=is_extended, data=data[:size])
        observer.note_fix(HERE, at)
        for quantity, value in decoder.decode(frame):
            assert CREDIBLE[quantity][0] <= value <= CREDIBLE[quantity][1]
            observer.note(quantity, value, at)
        _look(observer, at)
    _look(observer, at + 1, is_last=True)


def check_frames(content, _):
    _play(BUS, content)


def check_dbc(content, folder):
    _play(decoding.Decoder(PROFILE, written(folder, "car.dbc", content)), FRAMES)


def check_pumps(content, folder):
    member, site = next(each for each in founding().sites.items() if each[1].kind == "fuel")
    site = replace(site, banks=(Bank(2, (Product("e10", 1.4),)), Bank(1, (Product("b7", 1.5),))))
    bench = Bench(founding(), member, AT, site=site)
    shell = SimpleNamespace(core=bench.core, clock=lambda: AT, handle=bench.handle)
    endpoint = PumpEndpoint(PumpsInput(folder / "pump-token"), site, shell)
    statuses = {endpoint._take(line).status for line in content.splitlines()}
    if not endpoint._faults.empty():
        raise endpoint._faults.get_nowait()
    require_sound(bench)
    if statuses != {204}:
        raise InputError("an event is refused")


def check_roads(content, _):
    try:
        drives = drives_in(content, ["a", "b"])
    except (ValueError, RecursionError):
        raise InputError("counted as a fault") from None
    for drive in filter(None, drives.values()):
        assert 0 <= drive.road_km < math.inf
        assert 0 <= drive.minutes < math.inf


DECODERS = [
    Decoder(partial(check_fixes, _with_checksum), as_cells, [NMEA]),
    Decoder(partial(check_fixes, from_gpsd), as_lines_of(as_json), [GPSD]),
    Decoder(check_frames, as_bytes, [FRAMES]),
    Decoder(check_dbc, as_cells, [DBC.read_bytes()]),
    Decoder(check_pumps, as_lines_of(as_json), [PUMPS]),
    Decoder(check_roads, as_json, documents(ROADS)),
]
