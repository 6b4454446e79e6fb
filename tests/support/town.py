"""A federation of real processes and real brokers on loopback, set up as an operator would.

with Town("--tick-s", 0.2) as town:
    town.start_cloudlets()
    car, *stations = town.start(*town.join("--vehicle", "van-1", "--stations", STATIONS))
"""

import asyncio
import secrets
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from cloudletchain import enrolment
from cloudletchain.tokens import read_token
from common.brokers import Broker
from common.config import load_genesis
from firmware_sim.rig.clock import MovableClock
from tests.support import REPOSITORY
from tests.support.daemons import ALARMING, Daemon
from tests.support.mosquitto import Mosquitto, require_mosquitto
from tests.support.processes import COMMAND, cli_json, eventually

STATIONS = REPOSITORY / "deploy" / "stations.example.csv"
NEAR_STATIONS = {"latitude": 56.463, "longitude": -2.971, "charge_level": 0.3}
# Of a command. Only a test that is failing waits this long.
TIMEOUT_S = 120


def free_brokers(count):
    """Not on 127.0.0.1, where an outgoing connection could take the port of one that is down."""
    host = f"127.0.0.{2 + secrets.randbelow(250)}"
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((host, 0))) for _ in range(count)]
        return [Broker(*probe.getsockname()) for probe in probes]


def stations_listed(car):
    """The stations in a live list, or None while it has no such list."""
    result = car.ask(type="recommend")
    return {entry["station_id"] for entry in result["ranked"]} if result["live"] else None


def list_server(car):
    """The cloudlet whose live list the car holds, in a federation of one zone. Or None."""

    def followed():
        topics = car.status()["subscriptions"]
        return next((t.split("/")[-1] for t in topics if t.startswith("changes/")), None)

    server = followed()
    return server if stations_listed(car) is not None and followed() == server else None


def restart_until(town, car, is_placed):
    """A car picks its broker and its cloudlet at random. Returns both."""

    def placed():
        car.kill()
        town.start(car)
        car.ask(type="reading", **NEAR_STATIONS)
        server = eventually(lambda: list_server(car))
        brokers = car.status()["brokers"]
        return brokers and is_placed(brokers[0], server) and (brokers[0], server)

    return eventually(placed, timeout_s=600)


class Town:
    """`options` are for `init`. On leaving, it kills what it started and checks the logs."""

    def __init__(self, *options, cloudlets=4, shares_broker=False, skips_time=False):
        require_mosquitto()
        self._options, self._size, self._shares_broker = options, cloudlets, shares_broker
        self._skips_time, self._skipped_s, self.program = skips_time, 0.0, COMMAND
        self.daemons = {}
        self.shared_broker = None

    def __enter__(self):
        with ExitStack() as stack:
            # Short, since the path of a Unix socket is limited to about 100 bytes.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.callback(self._kill_all)
            if self._skips_time:
                self._clock = MovableClock(self.folder / "clock")
                self.program = self._clock.program
            self._found()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, error, *_):
        with self._cleanup:
            logs = {d.id: d.log.read_text() for d in self.daemons.values() if d.log.exists()}
        for member, log in logs.items():
            if error is not None:
                print(f"--- {member}\n{log[-3000:]}")
            else:
                assert not any(word in log for word in ALARMING), f"{member}: {log}"

    def _kill_all(self):
        for process in filter(None, [*self.daemons.values(), self.shared_broker]):
            process.kill()

    def _found(self):
        brokers = free_brokers(1 if self._shares_broker else self._size)
        option = "--shared-broker" if self._shares_broker else "--broker"
        made = cli_json(
            *("init", self.folder / "f", "--key-bits", 2048, "--cloudlets", self._size),
            *(f"{option}={broker}" for broker in brokers),
            *self._options,
        )
        self.operator = Path(made["configs"].pop("operator"))
        self.cloudlets = [self.adopt(config) for config in made["configs"].values()]
        # As founded.
        self.federation = load_genesis(self.operator.with_name("genesis.msgpack")).federation
        names = ["shared"] if self._shares_broker else made["configs"]
        self.brokers = dict(zip(names, brokers, strict=True))
        if self._shares_broker:
            self.shared_broker = Mosquitto(self.folder / "f" / "broker")
            self.shared_broker.start_as_configured(brokers[0])

    @property
    def now(self):
        return time.time() + self._skipped_s

    def skip_to(self, moment):
        """Sets the clock of every daemon and operator's command. The brokers' stays real."""
        self._skipped_s = moment - time.time()
        self._clock.set_skipped(self._skipped_s)

    def __getitem__(self, member):
        return self.daemons[member]

    def adopt(self, config):
        daemon = Daemon(config, self.program)
        return self.daemons.setdefault(daemon.id, daemon)

    def start(self, *daemons):
        """Returns them once each is online."""
        for daemon in daemons:
            daemon.start()
        for daemon in daemons:
            eventually(lambda daemon=daemon: daemon.status().get("online"))
        return daemons

    def start_cloudlets(self):
        """Returns them once each is connected to every broker."""
        for cloudlet in self.start(*self.cloudlets):
            eventually(lambda c=cloudlet: len(c.status()["brokers"]) == len(self.brokers))
        return self.cloudlets

    def command(self, *arguments):
        """The arguments for an operator's command."""
        return (*arguments, "--config", self.operator, "--timeout-s", TIMEOUT_S)

    def operate(self, *arguments):
        """Run an operator's command, and return its JSON."""
        return cli_json(*self.command(*arguments), program=self.program)

    def invite(self, *options):
        """Each new member's token file."""
        invited = self.operate("invite", "--out", self.folder / "tokens", *options)
        return {member: Path(path) for member, path in invited["tokens"].items()}

    def enrol(self, tokens):
        """All at once, and in this process, which saves starting the command for each."""

        async def enrol_all():
            async with asyncio.TaskGroup() as tasks:
                for member, path in tokens.items():
                    folder = self.folder / member
                    tasks.create_task(enrolment.enrol(read_token(path), folder, TIMEOUT_S))

        asyncio.run(enrol_all())
        return [self.adopt(self.folder / member / "config.toml") for member in tokens]

    def join(self, *options):
        """Invite and enrol. Gives daemons that are yet to start: cars, cloudlets, then stations."""
        return self.enrol(self.invite(*options))

    def agreed_height(self):
        """Waits until the running cloudlets have one head."""

        def height():
            every = [each.status() for each in self.daemons.values() if each.is_running]
            heads = {(s["height"], s["head"]) for s in every if "head" in s}
            return all(every) and len(heads) == 1 and heads.pop()

        return eventually(height)[0]
