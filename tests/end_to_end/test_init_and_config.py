import json
import shutil

import pytest

from agent.config import VehicleConfig
from cloudletchain.running import load_role
from common.config import load_config, load_genesis, load_identity
from common.errors import InputError
from tests.support import REPOSITORY
from tests.support.processes import cli_json, refusal
from tests.support.same_process import refusal_here
from tests.support.town import STATIONS, Town


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("init") / "federation"
    cli_json("init", folder, "--key-bits", 2048, "--cloudlets", 5)
    return folder


@pytest.fixture(scope="module")
def members(made, tmp_path_factory):
    """Folders of a federation that is no longer running, with a stranger's beside them."""
    folder = tmp_path_factory.mktemp("members")
    with Town("--t-pool-s", 0, cloudlets=1) as town:
        (cloudlet,) = town.start_cloudlets()
        devices = town.join("--vehicle", "van-1", "--stations", STATIONS)
        cloudlet.stop()
        for each in (cloudlet, *devices):
            shutil.copytree(each.folder, folder / each.id)
    shutil.copytree(made / "cloudlet-1", folder / "stranger")
    return folder


def test_each_founder_gets_its_own_secrets_and_nobody_the_whole_key(made):
    committee = load_genesis(made / "operator" / "genesis.msgpack").federation.committee
    keys = list(made.glob("*/key.json"))
    dealt = filter(None, (committee.secrets_of(load_identity(path)) for path in keys))
    assert len({json.loads(path.read_text())["signing_seed"] for path in keys}) == 6
    held = sorted(sorted(secrets.pieces) for secrets in dealt)
    assert held == [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]
    assert {path.stat().st_mode & 0o777 for path in made.rglob("*.*")} == {0o600}
    assert list(made.rglob("root-key.pem")) == [made / "operator" / "root-key.pem"]
    names = {"key.json", "config.toml", "genesis.msgpack", "certificate.pem", "root-key.pem"}
    assert {path.name for path in made.rglob("*.*")} == names


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--shared-broker", "mqtt://broker.example.org"], "plain TCP is refused"),
        (["--broker", "mqtt://127.0.0.1:1883"], "always uses TLS"),
        (["--broker", "127.0.0.1:99999"], "out of range"),
        (["--broker", "127.0.0.1", "--broker", "127.0.0.1:8883"], "one address of its own"),
        (["--broker", "127.0.0.1", "--shared-broker", "127.0.0.2"], "exclude each other"),
        (["--broker", "0.0.0.0"], "others reach it"),
        (["--epsilon", 8], "--epsilon 8"),
        (["--faults", 2], "takes 7 or more"),
        (["--round-days", 0.01], "--round-days"),
    ],
)
def test_a_bad_option_gets_one_message_and_leaves_nothing(tmp_path, options, cause):
    assert cause in refusal_here("init", tmp_path / "f", "--key-bits", 2048, *options)
    assert list(tmp_path.iterdir()) == []


def test_keys_are_never_overwritten(made):
    assert "never overwritten" in refusal("init", made)


@pytest.mark.parametrize(
    ("member", "name", "old", "new", "cause"),
    [
        ("van-1", "config.toml", "battery_kwh = 60.0", "battery_kwh = 60,5", "at line"),
        ("van-1", "config.toml", "battery_kwh = 60.0", "battery_kwh = nan", "car.battery_kwh"),
        ("van-1", "config.toml", "reserve_km", "reserve_miles", "unknown field `reserve_miles`"),
        ("van-1", "config.toml", "epsilon = 4.0", "epsilon = 9.0", "privacy.epsilon"),
        ("van-1", "config.toml", '"key.json"', '"lost.json"', "lost.json: No such file"),
        ("van-1", "config.toml", '"key.json"', '"../station-1/key.json"', "of station-1"),
        ("van-1", "config.toml", '"state.sqlite"', '"no/state.sqlite"', "no/state.sqlite"),
        ("van-1", "config.toml", '"certificate.pem"', '"key.json"', "and its certificate"),
        ("van-1", "config.toml", '"genesis.msgpack"', '"key.json"', "not a genesis block"),
        ("van-1", "config.toml", '"genesis', '"../stranger/genesis', "another federation"),
        ("van-1", "config.toml", "control.sock", "x" * 120, "cannot listen"),
        ("van-1", "key.json", "van-1", "van-2", "not a certificate of van-2"),
        ("van-1", "key.json", '"format":1', '"format":2', "format"),
        ("station-1", "config.toml", "Europe/London", "Europe/Dundee", "IANA"),
        ("station-1", "config.toml", "Mill Yard", "Mill\\u001b[2J", "site.name"),
        ("cloudlet-1", "config.toml", "", "", "its role is cloudlet"),
    ],
)
def test_a_bad_config_gets_one_message(members, tmp_path, member, name, old, new, cause):
    home = shutil.copytree(members, tmp_path / "f") / member
    assert old in (home / name).read_text()
    (home / name).write_text((home / name).read_text().replace(old, new))
    assert cause in refusal("agent", "run", "--config", home / "config.toml")


def test_plain_tcp_is_refused_except_on_loopback(members, tmp_path):
    text, path = (members / "van-1" / "config.toml").read_text(), tmp_path / "config.toml"
    path.write_text(text.replace('-1 = "127.', '-1 = "mqtt://127.'))
    assert not load_config(path, VehicleConfig).configured_brokers()["cloudlet-1"].uses_tls
    path.write_text(text.replace('-1 = "127.', '-1 = "mqtt://10.'))
    with pytest.raises(InputError, match="plain TCP is refused"):
        load_config(path, VehicleConfig)


@pytest.mark.parametrize("name", ["key.json", "certificate.pem"])
def test_a_key_that_others_can_read_is_refused(members, tmp_path, name):
    home = shutil.copytree(members / "cloudlet-1", tmp_path / "c")
    (home / name).chmod(0o644)
    assert "chmod 600" in refusal("node", "run", "--config", home / "config.toml")


@pytest.mark.parametrize("role", ["vehicle", "station", "cloudlet"])
def test_the_example_configs_load_also_as_windows_saves_them(tmp_path, role):
    text = (REPOSITORY / "deploy" / f"{role}.example.toml").read_text()
    (tmp_path / "c.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_role(tmp_path / "c.toml", role).key_file == tmp_path / "key.json"
