import json
import os
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path

from common import control
from common.errors import InputError
from tests.support.processes import COMMAND

# What a daemon must never log, whatever happens to its peers.
ALARMING = ("Traceback", "never awaited", "ResourceWarning", " asyncio: ", " mqtt: ")


class Daemon:
    """A real process, on the folder that `init` or `enrol` made for it."""

    def __init__(self, config, program=COMMAND):
        self.program = program
        self.config = Path(config)
        self.folder = self.config.parent
        self.id = self.folder.name
        self.log = self.folder / "log"
        self.process = None

    def start(self):
        role = tomllib.loads(self.config.read_text())["role"]
        command = [*self.program, "node" if role == "cloudlet" else "agent", "run"]
        command += ["--config", self.config]
        env = os.environ | {"PYTHONWARNINGS": "default::ResourceWarning"}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, env=env)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        """With SIGKILL. A cloudlet's broker dies with it."""
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """With SIGTERM. Returns its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def children(self):
        """Their process ids. A cloudlet's only child is its broker."""
        pid = self.process.pid
        return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def edit(self, old, new):
        text = self.config.read_text()
        assert old in text
        self.config.write_text(text.replace(old, new))

    def logged(self, text):
        """How many times."""
        return self.log.read_text().count(text) if self.log.exists() else 0

    def ask(self, **request):
        with control.connect(self.folder / "control.sock") as ask:
            return ask(json.dumps(request).encode())

    def status(self):
        """Empty until it answers."""
        assert self.is_running, self.log.read_text()
        with suppress(InputError):
            return self.ask(type="status")
        return {}
