"""The paper's experiments. Timings are held only to what no machine could beat."""

import asyncio
import base64
import io
import re
import statistics
import time

import msgspec
import pytest
from matplotlib.image import imread
from rich.console import Console

from cloudletchain.paper import PaperResult, paper_view, printed, run_paper
from cloudletchain.paper.page import page_of
from cloudletchain.paper.run import QUICK_PLAN, QUICK_SIZE
from cloudletchain.paper.tables import savings_of
from common.brokers import Broker
from common.errors import InputError
from common.schedule import DAY_S
from firmware_sim.broker import LOOPBACK
from firmware_sim.evaluation.paper.relay import delayed
from firmware_sim.evaluation.paper.scenario import paper_world


def test_the_scenario_has_the_papers_size_and_follows_its_seed():
    world = paper_world(1)
    kinds = [site.kind for site in world.sites]
    assert (kinds.count("charger"), kinds.count("fuel"), len(world.cars)) == (20, 20, 50)
    assert all(car.tank and car.plugs for car in world.cars)
    assert world.ends_at - world.starts_at == 120 * DAY_S
    for arrivals in (world.requests, world.walk_ins):
        times = [world.starts_at, *(each.at for each in arrivals), world.ends_at]
        assert times == sorted(times)
    assert {request.car for request in world.requests} == set(range(50))
    assert paper_world(1, QUICK_SIZE) == paper_world(1, QUICK_SIZE) != paper_world(2, QUICK_SIZE)


def test_walk_ins_show_the_slowness_that_the_fleet_will_meet():
    world, slowness = paper_world(1), []
    for at, site in enumerate(world.sites[:20]):
        seen = statistics.median(w.service_min / w.amount for w in world.walk_ins if w.site == at)
        met = statistics.median(r.service_min[at] / r.energy_kwh for r in world.requests)
        assert seen == pytest.approx(met, rel=0.05)
        slowness.append(met * min(site.banks[0].products[0].power_kw, 100) / 60)
    assert 1 < min(slowness) < 0.7 * max(slowness)


async def test_the_relay_delays_both_ways_and_keeps_every_byte_in_order():
    sent, arrivals = b"".join(n.to_bytes(4) for n in range(100_000)), []

    async def echo(reader, writer):
        received = await reader.readexactly(len(sent))
        arrivals.append(time.monotonic())
        writer.write(received)
        writer.close()

    async with await asyncio.start_server(echo, LOOPBACK, 0) as server:
        target = Broker(LOOPBACK, server.sockets[0].getsockname()[1], uses_tls=False)
        async with delayed(target, 0.1) as relay, asyncio.timeout(60):
            reader, writer = await asyncio.open_connection(relay.host, relay.port)
            started = time.monotonic()
            writer.write(sent)
            assert await reader.read() == sent
            writer.close()
    assert arrivals[0] - started >= 0.1
    assert time.monotonic() - arrivals[0] >= 0.1


def test_the_printed_table_gives_the_papers_savings():
    assert savings_of(printed.TABLE_2) == pytest.approx({"eft": 0.073, "rt": 0.230}, abs=5e-4)


def test_a_folder_that_cannot_be_made_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file"):
        run_paper(seed=1, seeds=1, quick=False, folder=tmp_path / "file", say=pytest.fail)


def check_timings(timings):
    for latency in timings.latencies:
        assert latency.stations == 2 * QUICK_SIZE.stations
        assert latency.time.samples == QUICK_PLAN.requests
        # The subscription goes out and the list comes back.
        assert latency.time.least_s >= 2 * latency.links.car_ms / 1000
    assert [each.nodes for each in timings.latencies] == [1, 1, 3]
    (blocks,), (run,) = timings.block_times, timings.run_times
    # The transaction, the proposal, the prevotes and the precommits each cross a link.
    assert blocks.time.least_s >= 4 * blocks.links.wired_ms / 1000
    assert run.visits_matched > run.cars


def check_page(result, page):
    assert "reduced run" in page
    assert "reduced run" not in page_of(msgspec.structs.replace(result, quick=False))
    assert f"<td>{result.savings['eft']:.1%}</td><td>7.3%</td>" in page
    assert f"{result.timings.central.time.median_s:.2f} s</small></td><td>9 s</td>" in page
    assert not re.search(r"<script|href=|src=\"(?!data:)", page)
    plots = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    assert [imread(io.BytesIO(base64.b64decode(each))).std() > 0 for each in plots] == [True] * 4


def test_a_quick_run_measures_everything_and_reports_it(tmp_path):
    result = run_paper(seed=1, seeds=2, quick=True, folder=tmp_path / "new", say=lambda _: None)
    assert msgspec.json.decode(msgspec.json.encode(result), type=PaperResult) == result
    cost = {name: scores.total_cost for name, scores in result.policies.items()}
    assert max(cost["foresight"], cost["cloudletchain"]) < cost["rt"]
    check_timings(result.timings)
    check_page(result, (tmp_path / "new" / "report.html").read_text())

    console = Console(file=io.StringIO(), width=80)
    console.print(*paper_view(result))
    assert f"{cost['cloudletchain']:.2f}" in console.file.getvalue()
    assert "…" not in console.file.getvalue()
