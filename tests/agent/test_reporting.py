"""When a device reports, and what. The cloudlet's side is in tests/cloudlet/test_devices.py."""

import pytest

from agent.audit.checks import Fault
from agent.inputs.events import Reading
from agent.reporting import HELD_BACK_S, Reporting
from common.reports import DeviceReport
from common.version import VERSION
from tests.support.federation import Bench

CLEAR = DeviceReport(VERSION, None)
FAULT = Fault("size", "the noise measures 0.731 of what was promised")


def reporting(founding, member="vehicle-01"):
    bench = Bench(founding, member)
    bench.core.add(Reporting(bench.core.context, bench.core.gate.verdicts))
    return bench


def reconnect(bench):
    bench.core.disconnected()
    bench.core.connected(bench.now)
    bench.packets += bench.core.context.take_packets()
    return bench.take(DeviceReport)


def seconds_of_reports(bench, ticks):
    started, seconds = bench.now, []
    for _ in range(ticks):
        bench.tick()
        seconds += [bench.now - started for _ in bench.take(DeviceReport)]
    return seconds


@pytest.mark.parametrize("member", ["vehicle-01", "station-1"])
def test_it_reports_on_connecting_a_minute_later_and_then_every_ten(founding, member):
    bench = reporting(founding, member)
    assert reconnect(bench) == [CLEAR]
    assert seconds_of_reports(bench, 130) == [60, 660, 1260]


def test_a_connection_that_keeps_breaking_costs_one_small_report_a_minute(founding):
    bench, reports = reporting(founding), []
    for _ in range(60):
        reports += reconnect(bench)
        bench.now += 5
    assert reports == [CLEAR] * 5
    packet = bench.core.context.pack(DeviceReport(VERSION, "remove-one"))
    assert len(packet.topic) + len(packet.payload) < 200


def test_a_failure_and_its_clearing_go_on_the_next_tick_with_no_figure(founding):
    bench = reporting(founding)
    reconnect(bench)
    bench.core.gate.verdicts.failed("upload", FAULT)
    bench.handle(Reading(latitude=56.4, longitude=-3.0, charge_level=0.2, fuel_level=0.5))
    assert bench.take(DeviceReport) == []
    bench.tick()
    assert bench.take(DeviceReport) == [DeviceReport(VERSION, "size")]
    bench.core.gate.verdicts.clear("the owner")
    bench.tick()
    assert bench.take(DeviceReport) == [CLEAR]


def test_a_restart_neither_hastens_a_held_failure_nor_takes_back_one_that_was_told(founding):
    bench = reporting(founding)
    bench.core.gate.verdicts.failed("battery update", FAULT)
    is_told = []
    for _ in range(75):
        bench.tick()
        bench.now += 290
        bench.restart()
        bench.core.add(Reporting(bench.core.context, bench.core.gate.verdicts))
        is_told.append(reconnect(bench) != [CLEAR])
    assert (is_told[0], is_told[-1], sorted(is_told)) == (False, True, is_told)


def test_a_failure_in_training_does_not_show_when_the_car_was_charging(founding):
    told_after_s = set()
    for _ in range(12):
        bench = reporting(founding)
        bench.core.gate.verdicts.failed("battery update", FAULT)
        failed_at = bench.now
        while (reports := reconnect(bench)) == [CLEAR] and bench.now < failed_at + 86_400:
            bench.now += 600
        assert reports == [DeviceReport(VERSION, "size")]
        told_after_s.add(bench.now - failed_at)
    assert HELD_BACK_S[0] <= min(told_after_s) < max(told_after_s) <= HELD_BACK_S[1]
