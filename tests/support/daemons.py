import json
import subprocess
from contextlib import suppress
from pathlib import Path

from common import control
from common.errors import InputError
from tests.support.processes import COMMAND


class Daemon:
    """A real process, on the folder that `init` made for it."""

    def __init__(self, config):
        self.config = Path(config)
        self.log = self.config.with_name("log")
        self.process = None

    def start(self):
        program = "node" if self.config.parent.name.startswith("cloudlet") else "agent"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, program, "run", "--config", self.config], stderr=log
            )

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def ask(self, **request):
        with control.connect(self.config.with_name("control.sock")) as ask:
            return ask(json.dumps(request).encode())

    def status(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(InputError):
            return self.ask(type="status")
        return {}
