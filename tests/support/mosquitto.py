import os
import shutil
import socket
import subprocess

import pytest

from common.brokers import Broker
from firmware_sim.broker import LOOPBACK, free_port
from tests.support.processes import eventually

PLAIN_CONFIG = """
listener {port} 127.0.0.1
allow_anonymous true
set_tcp_nodelay true
max_packet_size 9000000
max_queued_messages 30000
"""


def require_mosquitto():
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Mosquitto is not installed")
    return program


def is_listening(broker):
    with socket.socket() as probe:
        return probe.connect_ex((broker.host, broker.port)) == 0


class Mosquitto:
    """A real broker: plain, on a free loopback port, unless it is given a folder's own config."""

    def __init__(self, folder):
        self.program = require_mosquitto()
        self.port = free_port()
        self.config = folder / "mosquitto.conf"
        self.process = None

    def start(self):
        # Started as root it would switch to a user who cannot read the test's files.
        user = "user root\n" if os.geteuid() == 0 else ""
        self.config.write_text(user + PLAIN_CONFIG.format(port=self.port))
        return self.start_as_configured(Broker(LOOPBACK, self.port, uses_tls=False))

    def start_as_configured(self, broker):
        self.process = subprocess.Popen(
            [self.program, "-c", self.config], cwd=self.config.parent, stderr=subprocess.DEVNULL
        )
        eventually(lambda: is_listening(broker))
        return broker

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
