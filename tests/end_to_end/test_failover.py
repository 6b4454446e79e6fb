"""Cloudlets and their brokers are killed with SIGKILL, among real processes."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mosquitto import is_listening
from tests.support.processes import cli_json, eventually
from tests.support.town import (
    NEAR_STATIONS,
    STATIONS,
    Town,
    list_server,
    restart_until,
    stations_listed,
)

CARS = [f"van-{number}" for number in range(1, 7)]
ACKNOWLEDGED = "a quorum has stored its upload for round 0"
LONG_TICK_S = 30


def kill_with_a_transaction_pooled(town, victim):
    """Two others stand still meanwhile, so that it cannot become final too soon."""
    paused = [each for each in town.cloudlets if each is not victim][:2]
    for each in paused:
        each.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as threads:
        revoking = threads.submit(town.operate, "revoke", "--unused", "lost-token")
        eventually(lambda: victim.status()["pooled"])
        victim.kill()
        for each in paused:
            each.process.send_signal(signal.SIGCONT)
        return revoking.result()["transactions"][0]


def replace_ledger(town, cloudlet, backup=None):
    cloudlet.kill()
    for path in cloudlet.folder.glob("ledger.sqlite*"):
        path.unlink()
    if backup is not None:
        shutil.copy(backup, cloudlet.folder / "ledger.sqlite")
    town.start(cloudlet)


def test_a_round_loses_nothing_to_a_killed_cloudlet_which_then_catches_up():
    with Town("--tick-s", 0.3, "--round-days", 0.02, skips_time=True) as town:
        schedule, backup = town.federation.schedule, town.folder / "backup.sqlite"
        town.start_cloudlets()
        town.join(*(f"--vehicle={car}" for car in CARS), "--stations", STATIONS)
        early, late = [town[car] for car in CARS[:3]], [town[car] for car in CARS[3:]]
        town.start(town["station-1"], *early[1:])
        servers = [each.id for each in town.cloudlets if each.status()["zones"]]
        victim = town[restart_until(town, early[0], lambda broker, _: broker in servers)[0]]

        town.skip_to(schedule.opens_at(0))
        eventually(lambda: all(car.logged(ACKNOWLEDGED) for car in early))
        backed_up = cli_json("ledger", "backup", victim.folder / "ledger.sqlite", backup)
        # They are not there to upload again.
        for car in early[1:]:
            car.kill()
        transaction = kill_with_a_transaction_pooled(town, victim)
        eventually(lambda: not is_listening(town.brokers[victim.id]))

        town.start(town["station-2"], *late)
        early[0].ask(type="reading", **NEAR_STATIONS)
        eventually(lambda: stations_listed(early[0]) == {"station-1", "station-2"})
        eventually(lambda: all(car.logged(ACKNOWLEDGED) for car in late))
        town.skip_to(schedule.settles_at(0))
        for each in (each for each in town.daemons.values() if each.is_running):
            eventually(lambda each=each: each.status()["model_round"] == 0)
        height = town.agreed_height()
        assert backed_up["height"] < height

        town.start(victim)
        assert town.agreed_height() == height
        replace_ledger(town, victim)
        assert town.agreed_height() == height
        replace_ledger(town, victim, backup)
        assert town.agreed_height() == height
        assert [each.status()["cohorts"] for each in town.cloudlets] == [{"0": len(CARS)}] * 4

        # With another one down, no block is final unless the restarted cloudlet votes.
        other = next(each for each in town.cloudlets if each is not victim)
        other.kill()
        town.operate("rollback")
        eventually(lambda: early[0].status()["model_round"] == -1)
        town.start(other)
        assert town.agreed_height() == height + 1
        ledgers = [each.folder / "ledger.sqlite" for each in town.cloudlets]
        verdicts = [cli_json("ledger", "verify", ledger) for ledger in ledgers]
        assert {(each["valid"], each["head"]) for each in verdicts} == {
            (True, victim.status()["head"])
        }
        blocks = cli_json("ledger", "show", victim.folder / "ledger.sqlite")["blocks"]
        assert transaction in [each["id"] for block in blocks for each in block["transactions"]]


@pytest.fixture(scope="module")
def slow_town():
    with Town("--tick-s", LONG_TICK_S, "--t-pool-s", 0) as town:
        town.start_cloudlets()
        town.join("--vehicle", "van-1", "--stations", STATIONS)
        yield town


@pytest.mark.parametrize("is_on_its_broker", [False, True])
def test_a_car_leaves_a_killed_cloudlet_without_waiting_for_silence(slow_town, is_on_its_broker):
    town, car = slow_town, slow_town["van-1"]
    _, server = restart_until(town, car, lambda broker, at: (broker == at) == is_on_its_broker)
    town[server].kill()
    # Silence takes three ticks from the last word, so more than two from here.
    eventually(lambda: list_server(car) not in (None, server), timeout_s=LONG_TICK_S)
    assert car.status()["brokers"] != [server]
    town.start(town[server])
