from typing import get_args

import pytest

from agent.audit.checks import Check
from cloudlet.devices import STORE_EVERY_S
from common.latencies import Latencies
from common.ledger.transactions import Revoke
from common.reports import DeviceReport
from common.version import VERSION
from common.web.metrics import exposition
from tests.support.federation import Bench


@pytest.fixture
def cloudlet(founding):
    return Bench(founding, "cloudlet-2")


def counts(cloudlet):
    return cloudlet.core.status()["devices"]


def test_blocked_devices_are_counted_until_they_are_cleared(cloudlet):
    cloudlet.receive("vehicle-01", DeviceReport(VERSION, "size"))
    cloudlet.receive("station-1", DeviceReport(VERSION, "clipping"))
    cloudlet.receive("vehicle-02", DeviceReport(VERSION, None))
    assert counts(cloudlet) == {"reported": 3, "blocked": 2}
    cloudlet.receive("vehicle-01", DeviceReport(VERSION, None))
    assert b"cloudletchain_blocked_devices 1.0" in exposition(cloudlet.core.status(), Latencies())


def test_every_check_can_be_reported(cloudlet):
    for check in get_args(Check):
        cloudlet.now += 1
        cloudlet.receive("vehicle-01", DeviceReport(VERSION, check))
        assert cloudlet.core.devices.latest["vehicle-01"].failed_check == check


def test_a_restart_knows_its_devices_and_a_repeat_seldom_touches_the_disk(cloudlet):
    started = cloudlet.now
    while cloudlet.now < started + STORE_EVERY_S + 1200:
        cloudlet.receive("vehicle-01", DeviceReport("0.0.9", "size"))
        cloudlet.tick()
        cloudlet.now += 590
    assert len([write for write in cloudlet.stored if write.table == "devices"]) == 2
    cloudlet.restart()
    assert counts(cloudlet) == {"reported": 1, "blocked": 1}
    seen = cloudlet.core.devices.latest["vehicle-01"]
    assert (seen.version, seen.at >= started + STORE_EVERY_S) == ("0.0.9", True)


def test_a_revoked_device_is_forgotten(cloudlet, ledger):
    cloudlet.receive("vehicle-01", DeviceReport(VERSION, "size"))
    cloudlet.tick()
    cloudlet.receive("vehicle-01", DeviceReport(VERSION, "shape"))
    ledger.add(Revoke("vehicle-01"))
    ledger.feed(cloudlet)
    cloudlet.tick()
    assert counts(cloudlet) == {"reported": 0, "blocked": 0}
    assert [write.value for write in cloudlet.stored if write.table == "devices"][-1] is None


@pytest.mark.parametrize(
    ("sender", "report", "reason"),
    [
        ("cloudlet-1", DeviceReport(VERSION, None), "forged"),
        ("vehicle-01", DeviceReport("=1+1", None), "malformed"),
        ("vehicle-01", DeviceReport(VERSION, "size 0.731"), "malformed"),
    ],
)
def test_a_bad_report_is_dropped(cloudlet, sender, report, reason):
    cloudlet.receive(sender, report)
    assert (cloudlet.core.dropped, counts(cloudlet)["reported"]) == ({reason: 1}, 0)


def test_a_device_has_a_quota(cloudlet):
    for _ in range(5):
        cloudlet.receive("vehicle-01", DeviceReport(VERSION, None))
    assert cloudlet.core.dropped == {"over_quota": 3}
