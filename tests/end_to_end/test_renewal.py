"""Certificates that renew by themselves, and those that have to be renewed with a token."""

import socket
import time

import pytest

from common import mqtt, pki
from common.private_files import write_private
from common.schedule import DAY_S
from tests.support.clients import certified, credential_of
from tests.support.processes import cli_json, eventually, refusal
from tests.support.town import TIMEOUT_S, Town

RENEWED = "renewed its certificate"


@pytest.fixture(scope="module")
def town():
    with Town("--tick-s", 0.2, "--t-pool-s", 0, cloudlets=2) as town:
        town.start_cloudlets()
        town.join("--vehicle=van-1", "--vehicle=van-2")
        yield town


def age(town, daemon, left_s=DAY_S):
    """Leave it with a certificate that is near its end."""
    host = town.federation.roster.host_of(daemon.id)
    old = certified(town, daemon.id, host=host, lifetime_s=left_s)
    write_private(daemon.folder / "certificate.pem", old.pem())
    return old


def served_by(town, broker):
    tls = mqtt.tls_context(town.federation.root_certificate, certified(town, "operator"))
    with (
        socket.create_connection((broker.host, broker.port)) as plain,
        tls.wrap_socket(plain, server_hostname=broker.host) as secured,
    ):
        return secured.getpeercert(binary_form=True)


def test_a_car_renews_by_itself_with_a_new_key(town):
    car = town["van-1"]
    old = age(town, car)
    town.start(car)
    eventually(lambda: car.logged(RENEWED))
    assert credential_of(car).key != old.key
    assert car.status()["certificate_days"] > 364
    car.stop()
    town.start(car)
    assert car.logged(RENEWED) == 1


def test_a_cloudlets_broker_serves_its_renewed_certificate_without_a_restart(town):
    cloudlet = town["cloudlet-2"]
    cloudlet.stop()
    old = age(town, cloudlet)
    town.start(cloudlet)
    eventually(lambda: cloudlet.logged(RENEWED))
    new = credential_of(cloudlet)
    assert new.expires_at > old.expires_at
    eventually(lambda: len(cloudlet.status()["brokers"]) == 2)
    eventually(lambda: served_by(town, town.brokers[cloudlet.id]) == new.chain[0])
    assert not cloudlet.logged("Mosquitto ended")


def test_a_certificate_that_has_expired_is_renewed_with_a_token(town):
    car = town["van-2"]
    age(town, car, left_s=-60)
    car.edit("battery_kwh = 60.0", "battery_kwh = 42.0")
    car.start()
    eventually(lambda: car.logged("no broker at"))
    assert car.logged("see `invite --renew`")
    car.stop()

    enrol = ("enrol", "--token", town.invite("--renew", car.id)[car.id], "--timeout-s", TIMEOUT_S)
    assert "whose key is not here" in refusal(*enrol, town.folder / "elsewhere")
    cli_json(*enrol, car.folder)
    town.start(car)
    assert "battery_kwh = 42.0" in car.config.read_text()
    invite = town.command("invite", "--out", town.folder / "tokens", "--renew", "stranger")
    assert "no such member" in refusal(*invite)


def test_the_old_certificate_stays_if_the_broker_refuses_the_new_one():
    with Town("--tick-s", 0.2, "--t-pool-s", 0, cloudlets=1, skips_time=True) as town:
        town.start_cloudlets()
        (car,) = town.join("--vehicle", "van-1")
        old = age(town, car)
        # By the broker's clock, what is issued from now on is not valid yet.
        town.skip_to(time.time() + 2 * pki.BACKDATING_S)
        town.start(car)
        eventually(lambda: car.logged("keeping the old certificate"))
        assert credential_of(car) == old
        assert car.status()["online"]
        town.skip_to(time.time())
        eventually(lambda: car.logged(RENEWED))
        assert credential_of(car).expires_at > old.expires_at
