import os
import shutil
import socket
import subprocess

import pytest

from common.brokers import Broker
from firmware_sim.broker import LOOPBACK, free_port
from tests.support import REPOSITORY
from tests.support.processes import eventually


class Mosquitto:
    """A real broker, on the config that the project ships, moved to a free port."""

    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if self.program is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Mosquitto is not installed")
        self.port = free_port()
        self.config = folder / "mosquitto.conf"
        self.process = None

    def start(self, extra=""):
        shipped = (REPOSITORY / "deploy" / "mosquitto.conf").read_text()
        # Started as root it would switch to a user who cannot read the test's files.
        user = "user root\n" if os.geteuid() == 0 else ""
        self.config.write_text(user + shipped.replace("1883", str(self.port)) + extra)
        self.process = subprocess.Popen(
            [self.program, "-c", self.config], stderr=subprocess.DEVNULL
        )
        eventually(self._is_listening)
        return Broker(LOOPBACK, self.port, uses_tls=False)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
