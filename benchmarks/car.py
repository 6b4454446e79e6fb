"""The resident vehicle agent on a busy bus: its memory, its share of a core, and its writes."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import can
import msgspec

from benchmarks.report import print_table
from common import control
from firmware_sim.battery.packs import AgeingPack
from firmware_sim.hardware.ecu import DBC_FILE, Ecu
from firmware_sim.hardware.wires import SocketcandWire
from firmware_sim.rig import machines
from firmware_sim.rig import scenario as steps
from firmware_sim.rig.bench import STRIDE_S, Bench, open_bench
from firmware_sim.rig.steps import play
from tests.support.mosquitto import require_mosquitto

FRAMES_PER_S = 2000
BURST_S = 0.002
MEASURED_S = 20
STATIONS = 8
HOME = (56.46, -2.97)
PLAN = {"latitude": HOME[0], "longitude": HOME[1], "charge_level": 0.3}
# The way that the two libraries are usually joined, with no use made of the values.
PEER = """
import sys, can, cantools
database = cantools.database.load_file(sys.argv[1])
host, port = sys.argv[2].split(":")
for frame in can.Bus("can0", "socketcand", host=host, port=int(port)):
    extended = frame.is_extended_id
    database.decode_message(frame.arbitration_id, frame.data, force_extended_id=extended)
"""


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def counter(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def memory_mb(pid: int, name: str = "VmHWM") -> float:
    return counter(pid, "status", name) * 1024 / 1e6


@asynccontextmanager
async def bench_of(tick_s: float, stations: int) -> AsyncIterator[Bench]:
    sites = (
        steps.Station(name=f"site-{n}", at=(HOME[0] + n / 100, HOME[1]), power_kw=4)
        for n in range(stations)
    )
    van = steps.Vehicle(id="van-1", at=HOME, charge_level=0.6)
    scenario = steps.Scenario(
        format=1, tick_s=tick_s, vehicles=(van,), spare_vehicles=4, stations=(*sites,)
    )
    with tempfile.TemporaryDirectory() as folder:
        async with open_bench(scenario, Path(folder, "f"), Path(folder)) as bench:
            yield bench


async def share_of_a_core(
    pid: int, frames: list[can.Message], send: Callable[[list[can.Message]], None]
) -> float:
    stream, sent, started_at, before = cycle(frames), 0, time.monotonic(), cpu_s(pid)
    while (elapsed_s := time.monotonic() - started_at) < MEASURED_S:
        send(list(islice(stream, due := int(elapsed_s * FRAMES_PER_S) - sent)))
        sent += due
        await asyncio.sleep(BURST_S)
    return 100 * (cpu_s(pid) - before) / elapsed_s


async def peers_share(frames: list[can.Message]) -> float:
    await (wire := SocketcandWire()).open("127.0.0.1")
    peer = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PEER, DBC_FILE, wire.address, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        async with asyncio.timeout(60):
            while not wire.has_listener:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return await share_of_a_core(peer.pid, frames, lambda some: wire.send_frames(some, 0))
    finally:
        peer.kill()
        await peer.wait()
        wire.close()


async def keep_page_open(url: str) -> None:
    """Asks what the driver's page asks, as often."""
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        while True:
            await session.get("/api/car")
            await session.post("/api/recommend", json={"plan": PLAN})
            await asyncio.sleep(2)


async def load() -> None:
    async with bench_of(tick_s=10, stations=1) as bench:
        (van,) = bench.vehicles
        # Until a health has been read, so that ONNX has run.
        await play(bench, steps.Drive(to=(HOME[0], HOME[1] - 0.6), speed_kmh=120))
        await play(bench, steps.Wait(minutes=70))
        await play(
            bench, steps.Expect(of="van-1", ask="health", value="training.windows", equals=1)
        )
        await play(bench, steps.Drive(to=(0, 0), wait=False))
        await bench.pass_time(bench.now() + 2 * STRIDE_S)
        *_, wheels, level, _, _, other, power = Ecu(van.car).frames()
        # The first is as on a Leaf: the current at 100 Hz, the speed at 50, and a few more.
        mixes = {
            "1 in 10": [*[power] * 5, *[wheels] * 3, *[level] * 2, *[other] * 90],
            "all": [power, wheels, level],
        }
        rows = []
        for name, frames in mixes.items():
            ours = await share_of_a_core(van.daemon.pid, frames, van.send)
            rows.append([name, memory_mb(van.daemon.pid), ours, await peers_share(frames)])
        looking = asyncio.create_task(keep_page_open((await van.status())["web"]))
        ours = await share_of_a_core(van.daemon.pid, mixes["1 in 10"], van.send)
        rows.append(["1 in 10, with the page open", memory_mb(van.daemon.pid), ours, ""])
        assert looking.cancel(), looking.result()
        assert not (await van.status())["inputs"]["can"]["bad"]
    headers = ["Frames that the profile names", "Peak MB", "% of a core", "Decoding alone, %"]
    print_table(f"The vehicle agent at {FRAMES_PER_S} frames a second", headers, rows)


async def learning() -> None:
    """With half a year of windows, an update from the training child, and an upload."""
    async with bench_of(tick_s=0.25, stations=1) as bench:
        (van,) = bench.vehicles
        operator = bench.folder / "operator" / "config.toml"
        await machines.run(*machines.COMMAND, "battery", "publish", "--config", operator)
        with control.connect(bench.folder / van.name / "control.sock") as ask:
            for samples in AgeingPack(0).days_before(bench.now(), 180):
                ask(msgspec.json.encode(samples))
        await play(bench, steps.Charge(to_level=0.7, wait=False))
        await play(bench, steps.Wait(minutes=10))
        await play(
            bench, steps.Expect(of=van.name, ask="health", value="training.has_update", equals=True)
        )
        await play(bench, steps.FinishRound())
        row = [memory_mb(van.daemon.pid), memory_mb(van.daemon.pid, "VmRSS")]
    print_table("The vehicle agent through training and a round", ["Peak MB", "MB after"], [row])


async def writes() -> None:
    """An hour of each, with a tick for every ten seconds of it, as in a real federation."""
    async with bench_of(tick_s=0.1, stations=STATIONS) as bench:
        (van,) = bench.vehicles

        async def mb_in_an_hour(*, wants_a_stop: bool = False) -> float:
            before, ends_at = counter(van.daemon.pid, "io", "write_bytes"), bench.now() + 3600
            while bench.now() < ends_at:
                if wants_a_stop:
                    await van.daemon.machine.ask("recommend")
                await asyncio.sleep(bench.scenario.tick_s)
                await bench.pass_time(bench.now() + 1)
            return (counter(van.daemon.pid, "io", "write_bytes") - before) / 1e6

        await play(bench, steps.Charge(to_level=0.95, wait=False))
        charging = await mb_in_an_hour()
        await play(bench, steps.Wait())
        await play(bench, steps.Wait(minutes=70))
        parked = await mb_in_an_hour()
        await play(bench, steps.Drive(to=(0, 0), speed_kmh=20, wait=False))
        driving, asking = await mb_in_an_hour(), await mb_in_an_hour(wants_a_stop=True)
    rows = [
        ["An hour parked", parked],
        ["An hour charging", charging],
        ["An hour driving", driving],
        [f"An hour driving, with the list of {STATIONS} stations open", asking],
        [
            "A day: 10 h driving, 2 of them with the list, and 14 h charging",
            8 * driving + 2 * asking + 14 * charging,
        ],
    ]
    print_table("The vehicle agent's writes", ["", "MB"], rows)


def run() -> None:
    require_mosquitto()
    asyncio.run(load())
    asyncio.run(learning())
    asyncio.run(writes())
