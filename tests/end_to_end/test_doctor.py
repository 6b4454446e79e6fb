import json
import os
import shutil
import socket
import time

import pytest
from typer.testing import CliRunner

from agent.audit.checks import Fault
from agent.audit.verdicts import Verdicts
from cloudletchain.cli import app
from cloudletchain.doctor.examination import examine
from cloudletchain.doctor.peers import Survey
from cloudletchain.doctor.timekeeping import check_clock
from cloudletchain.running import load_role
from common.config import load_membership
from common.context import Context
from common.schedule import DAY_S
from common.state import State
from common.storage import open_storage
from tests.deploy.members import FORECOURT, members
from tests.support.daemons import Daemon
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import eventually
from tests.support.town import free_brokers

# The doctor goes on as soon as a cloudlet answers.
PATIENT_S, HASTY_S = 90, 0.1
BATTERY = "[battery]\nrated_ah = 66\ncells_in_series = 96\n\n[car]\n"
CHARGING_SITE = """[site]
name = "Mill Yard"
latitude = 56.46
longitude = -2.97
banks = [{ ports = 2, products = [{ name = "ccs2", price = 0.4, power_kw = 50 }] }]
"""


@pytest.fixture(scope="module")
def online():
    require_mosquitto()
    # Another federation than that of `offline`, whose broker has to stay down.
    with members(tick_s=0.2) as daemons:
        daemons["cloudlet"].start()
        eventually(lambda: daemons["cloudlet"].status().get("online"))
        yield daemons


@pytest.fixture
def offline():
    with members() as daemons:
        yield daemons


def doctor(daemon, *options):
    return CliRunner().invoke(app, ["doctor", f"--config={daemon.config}", *options])


def findings(daemon, wait_s=HASTY_S):
    found = list(examine(daemon.config, wait_s))
    assert all(each.remedy for each in found if each.state != "ok")
    return {each.check: each for each in found}


def said(daemon, check, wait_s=HASTY_S):
    finding = findings(daemon, wait_s)[check]
    return f"{finding.state}: {finding.detail} {finding.remedy}"


def failed(daemon, wait_s=HASTY_S):
    return [check for check, each in findings(daemon, wait_s).items() if each.state == "failed"]


def shift_clock(monkeypatch, by_s, real=time.time):
    monkeypatch.setattr(time, "time", lambda: real() + by_s)


def store(daemon, change):
    config = load_role(daemon.config, "vehicle")
    genesis, identity, _ = load_membership(config)
    context = Context(genesis, identity, State(), time.time())
    change(context)
    with open_storage(config.state_file, genesis.federation.id, identity.id) as storage:
        storage.commit(context.state.take_writes())


def contents(daemon):
    return {path.name: path.read_bytes() for path in daemon.folder.iterdir() if path.is_file()}


def test_sound_members_pass_whether_or_not_they_run(online):
    van = online["vehicle"]
    van.edit("[car]\n", BATTERY)
    result = doctor(van, f"--wait-s={PATIENT_S}", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["healthy"], result.stderr) == (0, True, "")
    states = {each["check"]: each["state"] for each in report["findings"]}
    warned = {check for check, state in states.items() if state != "ok"}
    assert warned - {"disk"} == {"config", "daemon", "bus", "gps"}
    assert {"keys", "clock", "certificate", "broker cloudlet-1", "battery model"} < states.keys()
    assert "agrees with that of cloudlet-1" in said(online["station"], "clock", PATIENT_S)
    assert failed(online["cloudlet"]) == []
    assert "running, and online" in said(online["cloudlet"], "daemon")


def test_a_failure_is_printed_with_its_remedy_and_exits_with_1(offline):
    (van := offline["vehicle"]).edit("reserve_km", "reserve_miles")
    result = doctor(van)
    assert result.exit_code == 1
    assert result.stdout.startswith("failed   config: ")
    assert all(each in result.stdout for each in ("reserve_miles", "docs/reference.md"))


def test_a_clock_is_held_against_the_cloudlets(online, monkeypatch):
    shift_clock(monkeypatch, 45)
    assert "s ahead of that of cloudlet-1" in said(online["vehicle"], "clock", PATIENT_S)
    # They drop what is dated so far ahead.
    shift_clock(monkeypatch, 3600)
    assert failed(online["vehicle"]) == ["cloudlets"]


@pytest.mark.parametrize(
    ("heard", "state", "detail"),
    [
        ({"heartbeat_leads_s": {"stopped": -9000, "c": -1}}, "ok", "agrees with that of c"),
        ({"heartbeat_leads_s": {"c": 40}}, "warning", "40 s behind"),
        ({"heartbeat_leads_s": {"c": 90}}, "failed", "90 s behind"),
        ({"notice_leads_s": {"c": 9000}}, "failed", "before a message that c has signed"),
        ({"notice_leads_s": {"c": -9000}}, "ok", "no cloudlet was heard"),
    ],
)
def test_what_the_cloudlets_dates_show(offline, heard, state, detail):
    genesis, identity, credential = load_membership(load_role(offline["vehicle"].config, "vehicle"))
    context = Context(genesis, identity, State(), time.time())
    finding = check_clock(credential, context, Survey({}, **heard))
    assert (finding.state, detail in finding.detail) == (state, True)


@pytest.mark.parametrize(
    ("days", "check", "expected"),
    [
        (-400, "clock", "before the federation's founding"),
        (300, "certificate", "warning: its renewal is long overdue"),
        (400, "certificate", "invite --renew vehicle-1"),
    ],
)
def test_a_date_out_of_range(offline, monkeypatch, days, check, expected):
    shift_clock(monkeypatch, days * DAY_S)
    assert expected in said(offline["vehicle"], check)


def test_the_latch_and_the_last_known_time_are_read_from_disk(offline):
    def change(context):
        Verdicts(context).failed("upload", Fault("bytes", "it was changed"))
        context.state.table("clock", float)["last_known"] = context.now + DAY_S

    store(van := offline["vehicle"], change)
    before = contents(van)
    assert failed(van) == ["audit", "broker cloudlet-1", "clock"]
    assert "audit clear" in said(van, "audit")
    assert "before the time that the agent last knew" in said(van, "clock")
    assert contents(van) == before


def test_one_broker_is_enough(online, tmp_path):
    home = shutil.copytree(online["station"].folder, tmp_path / "station")
    station = Daemon(home / "config.toml")
    station.edit("[brokers]\n", f'[brokers]\nspare = "{free_brokers(1)[0]}"\n')
    assert "warning" in said(station, "broker spare", PATIENT_S)


def test_a_cloudlet_that_is_stopped_is_not_blamed_for_its_broker(offline):
    (cloudlet := offline["cloudlet"]).edit("[mosquitto]\n", '[mosquitto]\nprogram = "gnat"\n')
    (cloudlet.folder / "ledger.sqlite").write_bytes(b"not a ledger" * 100)
    assert failed(cloudlet) == ["ledger", "mosquitto"]


@pytest.mark.parametrize("name", ["key.json", "certificate.pem"])
def test_a_key_that_others_can_read(offline, name):
    (key := offline["vehicle"].folder / name).chmod(0o644)
    assert f"chmod 600 {key}" in said(offline["vehicle"], "keys")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_key_that_the_daemons_user_cannot_read(offline):
    os.chown(offline["vehicle"].folder, 12345, 12345)
    assert "chown 12345" in said(offline["vehicle"], "keys")


def test_the_files_of_another_member(offline):
    store(offline["vehicle"], lambda _: None)
    (station := offline["station"]).edit('"state.sqlite"', '"../vehicle-1/state.sqlite"')
    assert "this is the state of vehicle-1" in said(station, "state")
    station.edit('"key.json"', '"../vehicle-1/key.json"')
    assert failed(station) == ["keys"]


def test_a_damaged_state_file(offline):
    store(van := offline["vehicle"], lambda _: None)
    state = van.folder / "state.sqlite"
    state.write_bytes(state.read_bytes()[:-4096] + b"\xff" * 4096)
    assert "never restore" in said(van, "state")


@pytest.mark.parametrize(
    ("free_mb", "flags", "expected"),
    [(5, 0, "failed: 5 MB"), (99, 0, "warning: 99 MB"), (999, os.ST_RDONLY, "read-only")],
)
def test_a_disk_that_will_not_do(offline, monkeypatch, free_mb, flags, expected):
    disk = os.statvfs_result((4096, 2**20, 0, 0, free_mb, 0, 0, 0, flags, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    assert expected in said(offline["vehicle"], "disk")


def test_demands_that_the_federation_does_not_meet(offline):
    (van := offline["vehicle"]).edit("epsilon = 4.0", "epsilon = 1.0")
    assert "warning: it sends nothing" in said(van, "audit")


def test_a_serial_port_is_left_to_the_running_agent_and_a_crash_is_left_as_it_is(offline):
    receiver, port = os.openpty()
    van = offline["vehicle"]
    van.edit("[car]\n", f'[gps]\nnmea_device = "{os.ttyname(port)}"\n\n[car]\n')
    van.start()
    try:
        eventually(lambda: van.status().get("inputs"))
        assert "the running agent hears nothing" in said(van, "gps")
        van.kill()
        before = contents(van)
        assert "state.sqlite-wal" in before
        assert "failed: it says nothing" in said(van, "gps")
        assert said(van, "state").startswith("ok: sound")
        assert contents(van) == before
    finally:
        os.close(receiver)
        os.close(port)


def add_to_config(daemon, text):
    daemon.config.write_text(f"{daemon.config.read_text()}\n{text}\n")


def test_a_forecourts_inputs_are_tried_or_else_taken_from_the_running_agent(offline):
    station, prices = offline["station"], offline["station"].folder / "prices.csv"
    (listen,) = free_brokers(1)
    pumps = f'pumps = {{ token_file = "token", listen = "{listen}" }}'
    add_to_config(station, f'[inputs]\nprice_file = "prices.csv"\n{pumps}')
    with socket.create_server((listen.host, listen.port)):
        assert failed(station) == ["broker cloudlet-1", "pumps", "price_file"]
    assert not (station.folder / "token").exists()
    station.start()
    eventually(lambda: "pumps" in station.status().get("inputs", ()))
    eventually(lambda: station.status()["inputs"]["price_file"]["state"] == "failing")
    assert failed(station) == ["broker cloudlet-1", "price_file"]
    assert "warning: nothing has come" in said(station, "pumps")
    station.kill()
    sold = {each.name: each.price for bank in FORECOURT.banks for each in bank.products}
    prices.write_text("product,price\n" + "".join(f"{k},{v}\n" for k, v in sold.items()))
    assert failed(station) == ["broker cloudlet-1"]


@pytest.fixture
def charging_site(offline):
    station = offline["station"]
    station.config.write_text(station.config.read_text().partition("[site]")[0] + CHARGING_SITE)
    return station


def test_a_back_office_that_is_down(charging_site):
    listen, office = free_brokers(2)
    add_to_config(charging_site, f'[ocpp]\nlisten = "{listen}"\nback_office = "ws://{office}"')
    assert failed(charging_site) == ["broker cloudlet-1", "back office"]
    with socket.create_server((office.host, office.port)):
        assert failed(charging_site) == ["broker cloudlet-1"]


def test_an_operator_that_is_down(charging_site):
    ocpi = f'versions_url = "http://{free_brokers(1)[0]}"\ntoken_file = "token"\nlocation_id = "1"'
    add_to_config(charging_site, f"[inputs.ocpi]\n{ocpi}")
    (charging_site.folder / "token").touch(0o600)
    (charging_site.folder / "token").write_text("secret")
    assert said(charging_site, "ocpi").startswith("failed: versions: ")
