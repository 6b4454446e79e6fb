"""Tokens, from `invite` to `enrol`, against a running cloudlet."""

import base64
import json
import signal
import subprocess
import textwrap
import time

import pytest

from cloudletchain.tokens import PREFIX, read_token
from common.schedule import DAY_S
from tests.support.clients import credential_of
from tests.support.processes import COMMAND, cli, cli_json, eventually, refusal
from tests.support.same_process import refusal_here
from tests.support.town import STATIONS, TIMEOUT_S, Town


@pytest.fixture(scope="module")
def town():
    with Town("--t-pool-s", 0, cloudlets=1) as town:
        town.start_cloudlets()
        yield town


def enrol(town, folder, token):
    return ("enrol", town.folder / folder, "--token", token, "--timeout-s", TIMEOUT_S)


def token_for(town, car, *options):
    return town.invite("--vehicle", car, *options)[car]


def test_a_fleet_enrols_from_a_spreadsheet_and_is_passed_over_the_next_time(town, tmp_path):
    rows = [
        "Depot fleet;;",
        ";;",
        "Model;Vehicle ID;Range",
        "Zoë;Van 01;300,5",
        "Leaf; VAN_02 ;270",
    ]
    rows += ['"Kangoo; long";1204.0;', ";;"]
    fleet = tmp_path / "fleet.csv"
    fleet.write_text("\r\n".join(rows), encoding="utf-8-sig")
    tokens = town.invite("--vehicles", fleet, "--stations", STATIONS)
    assert list(tokens) == ["van-01", "van-02", "1204", "station-1", "station-2"]
    assert {path.stat().st_mode & 0o777 for path in tokens.values()} == {0o600}
    del tokens["van-02"], tokens["station-2"]
    town.enrol(tokens)

    members = town.operate("members")["members"]
    standings = [members[each]["standing"] for each in (*tokens, "station-2")]
    assert standings == ["enrolled"] * 3 + ["invited"]
    assert 'name = "Mill Yard"' in town["station-1"].config.read_text()
    assert list(town.invite("--vehicles", fleet, "--stations", STATIONS)) == ["van-02", "station-2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id\nvan 1\nVan_1\n", "line 3: van-1 is also on line 2"),
        ("id\nvan/1\n", "line 2, column 'id': 'van/1' is not an id"),
        ("id,kwh\nvan-1,40\nTotal,40\n", "line 3, column 'id': 'Total' looks like"),
        ("plate\nAB12\n", "missing column id"),
        ("id\nguest\n", "the id guest is taken"),
        ("id\ncloudlet-1\n", "the id cloudlet-1 is taken"),
    ],
)
def test_a_bad_fleet_list_gets_one_message_and_no_tokens(town, tmp_path, text, cause):
    (fleet := tmp_path / "fleet.csv").write_text(text)
    assert cause in refusal_here(*town.command("invite", "--out", tmp_path, "--vehicles", fleet))
    assert list(tmp_path.iterdir()) == [fleet]


def test_a_token_works_once_and_no_private_key_leaves_the_device(town):
    token = token_for(town, "once")
    made = cli_json(*enrol(town, "once", token))
    assert (made["id"], made["federation"]) == ("once", town.federation.id)
    assert "a token works once" in refusal(*enrol(town, "twice", token))
    assert not (town.folder / "twice" / "certificate.pem").exists()

    (car,) = town.start(town.adopt(made["config"]))
    keys = json.loads((car.folder / "key.json").read_text())
    private = [base64.b64decode(keys[name]) for name in ("signing_seed", "sealing_seed")]
    private.append(credential_of(car).key)
    elsewhere = [path.read_bytes() for path in town.folder.glob("f/**/*.*") if path.is_file()]
    elsewhere.append(base64.b64decode(token.read_text().removeprefix(PREFIX)))
    assert any(read_token(token).invitation.token_key in each for each in elsewhere[:-1])
    assert not any(key in each for key in private for each in elsewhere)
    modes = {(car.folder / name).stat().st_mode & 0o777 for name in ("key.json", "certificate.pem")}
    assert modes == {0o600}


def test_an_expired_token_is_refused(town):
    token = token_for(town, "late", "--days", 1.01 / DAY_S)
    eventually(lambda: time.time() > read_token(token).invitation.expires_at)
    assert "the token of late expired" in refusal(*enrol(town, "late", token))
    assert not (town.folder / "late").exists()


def test_a_cancelled_token_is_refused_and_its_id_is_never_used_again(town):
    token = token_for(town, "lost")
    assert "add --unused" in refusal(*town.command("revoke", "lost"))
    town.operate("revoke", "lost", "--unused")
    assert "has been revoked" in refusal(*enrol(town, "lost", token))
    invite = town.command("invite", "--out", token.parent, "--vehicle", "lost")
    assert "never used again" in refusal(*invite)


def test_a_mangled_token_is_refused_and_one_from_an_email_is_not(town, tmp_path):
    text, path = token_for(town, "mailed").read_text(), tmp_path / "token"
    flipped = text[:99] + ("A" if text[99] != "A" else "B") + text[100:]
    for mangled, cause in [
        (text[:-41], "cut short or altered"),
        (flipped, "cut short or altered"),
        (PREFIX, "cut short or altered"),
        ("", "this is not a token"),
    ]:
        path.write_text(mangled)
        assert cause in refusal(*enrol(town, "mailed", path))
    assert "No such file" in refusal(*enrol(town, "mailed", tmp_path / "absent"))
    assert not (town.folder / "mailed").exists()

    wrapped = "\r\n> ".join(textwrap.wrap(text, 72, break_on_hyphens=False))
    result = cli(*enrol(town, "mailed", "-"), stdin=f"Here it is:\r\n> {wrapped}\r\n")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Enrolled as mailed" in result.stdout


def test_an_enrolment_that_was_cut_off_can_be_run_again(town):
    cloudlet, folder = town["cloudlet-1"], town.folder / "cut"
    arguments = enrol(town, "cut", token_for(town, "cut"))
    cloudlet.process.send_signal(signal.SIGSTOP)
    with subprocess.Popen([*COMMAND, *map(str, arguments)]) as first:
        try:
            eventually((folder / "key.json").exists)
        finally:
            first.kill()
            cloudlet.process.send_signal(signal.SIGCONT)
    key = (folder / "key.json").read_bytes()
    cli_json(*arguments)
    # And if it was cut off after its block.
    for name in ("certificate.pem", "config.toml", "genesis.msgpack"):
        (folder / name).unlink()
    town.start(town.adopt(cli_json(*arguments)["config"]))
    assert (folder / "key.json").read_bytes() == key


def test_enrolling_never_overwrites_another_folder(town):
    token = token_for(town, "careful")
    assert "holds the key of cloudlet-1" in refusal(*enrol(town, "f/cloudlet-1", token))
    assert "never overwritten" in refusal(*enrol(town, "tokens", token))
