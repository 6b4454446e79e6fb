"""A station's real process between simulated chargers and their back office, with no broker."""

import resource
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from cloudletchain import member_files as files
from common import pki
from common.private_files import write_private
from firmware_sim.hardware.charger import Charger
from firmware_sim.hardware.charger_messages import CARD
from tests.agent.inputs.ocpp.site_bench import RAPID
from tests.agent.inputs.ocpp.wires import free_address, open_back_office, running, until
from tests.support.daemons import ALARMING, Daemon
from tests.support.processes import refusal
from tests.support.town import free_brokers

UNLIMITED = resource.RLIM_INFINITY


@pytest.fixture
def station(founding):
    """Its config ends in `[ocpp]`, which lacks `back_office`."""
    site = replace(founding.sites["station-1"], banks=(RAPID,))
    config = files.config_text("station", {"cloudlet-1": free_brokers(1)[0]}, site=site)
    credential = pki.make_credential(founding.root, "station-1", now=time.time(), lifetime_s=9e5)
    listen = free_address()
    # Short, since the path of a Unix socket is limited to about 100 bytes.
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {
            files.GENESIS: founding.genesis.body,
            files.KEY: msgspec.json.encode(founding.identities["station-1"]),
            files.CERTIFICATE: credential.pem(),
            files.CONFIG: config + f'[ocpp]\nlisten = "{listen}"\n'.encode(),
        }.items():
            write_private(Path(folder, name), content)
        daemon = Daemon(Path(folder, files.CONFIG))
        daemon.url = f"ws://{listen}"
        yield daemon
        daemon.kill()


@pytest.fixture
def systemd(station, monkeypatch):
    """Gives what the station has told it since the last call."""

    def told():
        lines = []
        with suppress(BlockingIOError):
            while True:
                lines += manager.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
        return lines

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(station.folder / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        yield told


def set_back_office(station, url):
    station.edit("[ocpp]", f'[ocpp]\nback_office = "{url}"')


def limit_files(station, size):
    resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (size, UNLIMITED))


def ocpp(station):
    return station.status().get("ocpp", {})


async def begin(charger, connector):
    # Within what passes for a right clock, so that a visit has a length without a wait.
    charger.clock_error_s = -15
    await charger.start(connector)
    charger.clock_error_s = 0


async def finish(charger, connector):
    await charger.deliver(connector, 0.1)
    await charger.stop(connector)


async def test_charging_and_visits_go_on_through_a_kill_and_a_full_disk(station, systemd):
    old = Charger("old", station.url, "1.6", time.time)
    new = Charger("new", station.url, "2.0.1", time.time)
    async with open_back_office() as back_office:
        set_back_office(station, back_office.url)
        station.start()
        async with running(old, new):
            for charger in (old, new):
                await begin(charger, 1)
            await until(lambda: ocpp(station).get("frames_seen") == old.frames + new.frames)
            assert (station.status()["running_visits"], ocpp(station)["visits"]) == (2, 0)

            station.kill()
            await until(lambda: not (old.is_connected or new.is_connected))
            await finish(old, 1)
            station.start()
            await until(lambda: ocpp(station).get("visits") == 1)
            await until(lambda: old.is_connected and new.is_connected)

            limit_files(station, 0)
            frames = new.frames
            await finish(new, 1)
            await begin(new, 2)
            await finish(new, 2)
            await until(lambda: any("Relaying OCPP only" in line for line in systemd()))
            await until(lambda: "WATCHDOG=1" in systemd())
            # A new connection would have added statuses.
            assert (new.frames - frames, len(back_office.transactions)) == (16, 3)
            limit_files(station, UNLIMITED)
            await until(lambda: ocpp(station).get("visits") == 3)
            assert (ocpp(station)["chargers_connected"], ocpp(station)["ignored"]) == (2, {})

            await begin(old, 2)
            assert station.stop() == 0
        assert not any(word in station.log.read_text() for word in ALARMING)
        kept = [path.read_bytes() for path in station.folder.iterdir() if path.is_file()]
        assert not any(CARD.encode() in content for content in kept)

        station.start()
        await until(lambda: station.status().get("running_visits") == 1)
        systemd()
        limit_files(station, 0)
        async with running(old):
            await finish(old, 2)
            await until(lambda: any("Relaying OCPP only" in line for line in systemd()))
            assert station.stop() == 0


def test_bad_config_still_ends_it_with_one_line(station):
    set_back_office(station, f"ws://{free_address()}")
    (station.folder / files.KEY).unlink()
    assert "key.json: No such file" in refusal("agent", "run", "--config", station.config)
