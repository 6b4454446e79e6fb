"""Cloudlets join and leave a running federation, and its committee is dealt again."""

import pytest

from tests.support.processes import cli, eventually, refusal
from tests.support.same_process import refusal_here
from tests.support.town import NEAR_STATIONS, STATIONS, Town, free_brokers, stations_listed


def standings(town):
    members = town.operate("members")["members"]
    return {name: row["standing"] for name, row in members.items() if name.startswith("cloudlet")}


@pytest.fixture(scope="module")
def founded():
    with Town("--tick-s", 0.3, "--t-pool-s", 0) as town:
        town.start_cloudlets()
        eventually(lambda: set(standings(town).values()) == {"committee"})
        yield town


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rollback"], "no learned model is in use"),
        (["revoke", "operator"], "is reserved"),
        (["revoke", "van/1"], "is not an id"),
        (["revoke", "cloudlet-1", "cloudlet-2"], "deal a new one first"),
        (["revoke", *(f"cloudlet-{number}" for number in (1, 2, 3, 4))], "the ledger would stop"),
        (["deal", "--member", "cloudlet-9"], "no such cloudlet"),
        (["deal", "--faults", 2], "takes 7"),
        (["deal", "--key-bits", 512], "--key-bits 512"),
        (["invite", "--cloudlet", "cloudlet-5"], "needs --broker"),
        (["invite", "--cloudlet", "cloudlet-5", "--broker", "mqtt://127.0.0.1"], "always uses TLS"),
        (["invite", "--vehicle", "van-1", "--days", "nan"], "--days nan"),
        (["invite"], "name someone"),
    ],
)
def test_a_change_that_cannot_be_made_gets_one_message(founded, tmp_path, arguments, cause):
    out = ["--out", tmp_path] if arguments[0] == "invite" else []
    assert cause in refusal_here(*founded.command(*arguments, *out))
    assert founded.agreed_height() == 0


def test_a_fifth_cloudlet_joins_and_takes_a_founders_place():
    with Town("--tick-s", 0.3, "--t-pool-s", 0) as town:
        first, *staying = town.start_cloudlets()
        car, station, _ = town.join("--vehicle", "van-1", "--stations", STATIONS)
        town.start(car, station)
        invite = ("invite", "--out", town.folder / "tokens", "--cloudlet", "cloudlet-5", "--broker")
        assert "another cloudlet's" in refusal(*town.command(*invite, town.brokers[first.id]))
        (address,) = free_brokers(1)
        (fifth,) = town.join(*invite[3:], address)
        assert town.operate(*invite, address)["already_enrolled"] == 1
        eventually(lambda: standings(town).get(fifth.id) == "enrolled")
        assert "no such cloudlet" in refusal(*town.command("deal", "--member", fifth.id))

        town.start(fifth)
        eventually(lambda: standings(town)[fifth.id] == "validator")
        eventually(lambda: all(fifth.id in each.status()["brokers"] for each in (first, station)))
        five = [f"--member=cloudlet-{number}" for number in range(1, 6)]
        assert "takes 4 cloudlets, and has 5" in refusal(*town.command("deal", *five))

        revoked = cli(*town.command("revoke", first.id))
        assert "run `deal` now" in revoked.stdout, revoked.stderr
        for each in (*staying, fifth, station):
            eventually(lambda each=each: first.id not in each.status()["brokers"])
        first.kill()
        town.operate("deal")
        eventually(lambda: fifth.status()["is_on_committee"])

        # Of the three that are left to vote and to certify, the newcomer is one.
        staying[0].kill()
        (newcomer,) = town.start(*town.join("--vehicle", "van-2"))
        for each in (car, newcomer):
            each.ask(type="reading", **NEAR_STATIONS)
            eventually(lambda each=each: stations_listed(each) == {station.id})
        eventually(lambda: standings(town)[staying[0].id] == "silent")
        assert standings(town)[first.id] == "revoked"
        assert "the ledger would stop" in refusal(*town.command("revoke", fifth.id))
        assert "takes 4 cloudlets, and has 3" in refusal(*town.command("deal"))


def test_a_new_key_does_not_end_a_round_unasked():
    with Town("--tick-s", 0.3, "--round-days", 0.02, cloudlets=1, skips_time=True) as town:
        town.start_cloudlets()
        town.join(*(f"--vehicle=van-{number}" for number in range(5)))
        height = town.agreed_height()
        town.skip_to(town.federation.schedule.opens_at(0))
        eventually(lambda: town.agreed_height() > height)
        refused = cli(*town.command("deal"), program=town.program)
        assert (refused.returncode, "would end round 0" in refused.stderr) == (2, True)
        assert town.operate("deal", "--now")["height"] == height + 2
