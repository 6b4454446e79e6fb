"""What real daemons tell systemd, over a real notification socket."""

import os
import secrets
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from common.errors import InputError
from common.service import Supervisor
from tests.deploy.members import members
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import eventually


class Systemd:
    def __init__(self, listener):
        self._listener = listener

    def next(self, timeout_s=90):
        self._listener.settimeout(timeout_s)
        return self._listener.recv(4096).decode()

    def unread(self):
        said = []
        with suppress(BlockingIOError):
            while True:
                said.append(self.next(0))
        return said


@pytest.fixture(params=["abstract"])
def systemd(request, monkeypatch, tmp_path_factory):
    address = f"@cloudletchain-{secrets.token_hex(8)}"
    if request.param == "file":
        address = str(tmp_path_factory.mktemp("s") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address.replace("@", "\0"))
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        monkeypatch.delenv("WATCHDOG_USEC", raising=False)
        monkeypatch.delenv("WATCHDOG_PID", raising=False)
        yield Systemd(listener)


@pytest.mark.parametrize("systemd", ["file"], indirect=True)
def test_a_vehicle_is_ready_offline_and_keeps_feeding_the_watchdog(systemd, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    with members() as daemons:
        (van := daemons["vehicle"]).start()
        assert systemd.next() == "READY=1"
        assert van.ask(type="status")["online"] is False
        assert [systemd.next() for _ in range(3)] == ["WATCHDOG=1"] * 3
        assert van.stop() == 0


def test_a_loop_that_turns_without_ticking_does_not_feed_the_watchdog(systemd, monkeypatch):
    # It looks at its progress on every turn of the loop, and each request takes several.
    monkeypatch.setenv("WATCHDOG_USEC", "4")
    with members(tick_s=30) as daemons:
        (station := daemons["station"]).start()
        assert [systemd.next(), systemd.next()] == ["READY=1", "WATCHDOG=1"]
        for _ in range(30):
            station.ask(type="status")
        # Unread, the socket would hold ten. A very slow machine may see a few more ticks.
        assert len(systemd.unread()) < 5


def test_a_cloudlet_alone_speaks_to_systemd_and_stops_cleanly(systemd):
    require_mosquitto()
    with members() as daemons:
        (cloudlet := daemons["cloudlet"]).start()
        eventually(lambda: cloudlet.status().get("online"))
        (broker,) = cloudlet.children()
        assert b"NOTIFY_SOCKET" not in Path(f"/proc/{broker}/environ").read_bytes()
        cloudlet.process.send_signal(signal.SIGTERM)
        assert cloudlet.process.wait(60) == 0
        assert systemd.unread() == ["READY=1", "STOPPING=1"]
        assert not Path(f"/proc/{broker}").exists()


def test_the_watchdog_of_another_process_is_not_fed(monkeypatch):
    for pid, watchdog_s in ((os.getpid(), 2.0), (os.getppid(), None)):
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")
        monkeypatch.setenv("WATCHDOG_PID", str(pid))
        assert Supervisor.take_from_environment().watchdog_s == watchdog_s


def test_a_garbled_watchdog_is_named(monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "2min")
    with pytest.raises(InputError, match="WATCHDOG_USEC=2min"):
        Supervisor.take_from_environment()
