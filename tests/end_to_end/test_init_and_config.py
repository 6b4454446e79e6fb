import json
import shutil

import pytest

from agent.config import StationConfig, VehicleConfig
from common.config import load_config
from tests.support import REPOSITORY
from tests.support.processes import cli_json, refusal

INIT = (
    "--stations",
    REPOSITORY / "deploy" / "stations.example.csv",
    "--vehicles",
    2,
    "--key-bits",
    2048,
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("init") / "federation"
    cli_json("init", folder, *INIT, "--cloudlets", 5)
    return folder


def test_each_member_gets_its_own_secrets_and_nobody_the_whole_key(made):
    keys = {path.parent.name: json.loads(path.read_text()) for path in made.glob("*/key.json")}
    held = [sorted(key["pieces"]) for key in keys.values() if key["pieces"]]
    assert (len(keys), len({key["signing_seed"] for key in keys.values()})) == (9, 9)
    assert sorted(held) == [["0", "1", "2"], ["0", "1", "3"], ["0", "2", "3"], ["1", "2", "3"]]
    assert {path.stat().st_mode & 0o777 for path in made.glob("*/key.json")} == {0o600}
    assert {path.name for path in made.rglob("*.*")} == {
        "key.json",
        "config.toml",
        "federation.json",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--broker-host", "broker.example.org"], "needs TLS"),
        (["--broker-ca", "absent.pem"], "absent.pem"),
        (["--epsilon", 8], "--epsilon 8"),
        (["--faults", 2], "takes 7 or more"),
        (["--round-days", 0.01], "--round-days"),
    ],
)
def test_a_bad_option_gets_one_message_and_leaves_nothing(tmp_path, options, cause):
    assert cause in refusal("init", tmp_path / "f", *INIT, *options)
    assert list(tmp_path.iterdir()) == []


def test_keys_are_never_overwritten(made):
    assert "never overwritten" in refusal("init", made, *INIT)


@pytest.mark.parametrize(
    ("member", "name", "old", "new", "cause"),
    [
        ("vehicle-1", "config.toml", "battery_kwh = 60.0", "battery_kwh = 60,5", "at line"),
        ("vehicle-1", "config.toml", "battery_kwh = 60.0", "battery_kwh = nan", "car.battery_kwh"),
        (
            "vehicle-1",
            "config.toml",
            "reserve_km",
            "reserve_miles",
            "unknown field `reserve_miles`",
        ),
        ("vehicle-1", "config.toml", "epsilon = 4.0", "epsilon = 9.0", "privacy.epsilon"),
        ("vehicle-1", "config.toml", "127.0.0.1", "broker.example.org", "needs TLS"),
        ("vehicle-1", "config.toml", '"key.json"', '"lost.json"', "lost.json: No such file"),
        ("vehicle-1", "config.toml", '"key.json"', '"../station-1/key.json"', "key of a station"),
        ("vehicle-1", "config.toml", '"state.sqlite"', '"no/state.sqlite"', "no/state.sqlite"),
        ("vehicle-1", "config.toml", "port = 1883", 'ca_file = "key.json"', "cannot set up TLS"),
        ("vehicle-1", "config.toml", "control.sock", "x" * 120, "cannot listen"),
        ("vehicle-1", "key.json", "vehicle-1", "vehicle-2", "this key is not in"),
        ("vehicle-1", "federation.json", '"format": 1', '"format": 2', "format"),
        ("station-1", "config.toml", "Europe/London", "Europe/Dundee", "IANA"),
        ("station-1", "config.toml", "Mill Yard", "Mill\\u001b[2J", "site.name"),
        ("cloudlet-1", "config.toml", "", "", "its role is cloudlet"),
    ],
)
def test_a_bad_config_gets_one_message(made, tmp_path, member, name, old, new, cause):
    home = shutil.copytree(made, tmp_path / "f") / member
    (home / name).write_text((home / name).read_text().replace(old, new))
    assert cause in refusal("agent", "run", "--config", home / "config.toml")


def test_a_key_that_others_can_read_is_refused(made, tmp_path):
    home = shutil.copytree(made / "cloudlet-1", tmp_path / "c")
    (home / "key.json").chmod(0o644)
    assert "chmod 600" in refusal("node", "run", "--config", home / "config.toml")


@pytest.mark.parametrize("role", ["vehicle", "station"])
def test_the_example_configs_load_also_as_windows_saves_them(tmp_path, role):
    text = (REPOSITORY / "deploy" / f"{role}.example.toml").read_text()
    (tmp_path / "c.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / "c.toml", VehicleConfig | StationConfig)
    assert (config.role, config.key_file) == (role, tmp_path / "key.json")
