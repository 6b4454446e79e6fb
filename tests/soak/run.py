"""Sets the town up behind its relays, plays each round's faults, and shows the referee all."""

import random
import shutil
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import tomli_w

from cloudlet.chain.store import read_ledger
from common.schedule import DAY_S
from tests.crashes.remains import records_of_the_living
from tests.soak import plan, sabotage
from tests.soak.flooder import Flooder
from tests.soak.links import open_links
from tests.soak.memory import Gauge
from tests.soak.plan import CARS, CLOUDLETS, FLOODER, MEMBERS, SPARED, TICKS_PER_ROUND
from tests.soak.referee import Referee
from tests.soak.workload import Traffic, give_orders
from tests.support.processes import cli, eventually
from tests.support.town import STATIONS, Town

POLL_S = 0.1
LOOK_EVERY_S = 1.0
# So that each member renews its certificate every other round, and brokers' bans run out.
ROUNDS_PER_CERTIFICATE = 6
KEEPALIVE_S = 10


def run_soak(rounds, seed, tick_s, *, is_sabotaged=False, logs=None):
    """Returns the referee."""
    rng, round_days = random.Random(seed), (TICKS_PER_ROUND * tick_s + 1e-6) / DAY_S
    options = ("--tick-s", tick_s, "--round-days", round_days)
    options += ("--certificate-days", ROUNDS_PER_CERTIFICATE * round_days)
    with ExitStack() as stack:
        links, town = stack.enter_context(open_links()), stack.enter_context(Town(*options))
        if logs is not None:
            logs.mkdir(parents=True, exist_ok=True)
            stack.callback(_keep_logs, town, logs)
        if is_sabotaged:
            stack.enter_context(sabotage.lose_an_order())
        _set_up(town, links, sabotage.PROGRAM if is_sabotaged else town.program)
        return Soak(town, links, plan.draw(rng, rounds), rng).run()


def _keep_logs(town, folder):
    for daemon in town.daemons.values():
        if daemon.log.exists():
            shutil.copy(daemon.log, folder / f"{daemon.id}.log")


def _set_up(town, links, program):
    def prepare(daemon):
        daemon.program = program
        config = tomllib.loads(daemon.config.read_text()) | {"keepalive_s": KEEPALIVE_S}
        for owner in town.brokers.keys() - {daemon.id}:
            config["brokers"][owner] = str(links.add(daemon.id, owner, town.brokers[owner]))
        # On one machine they would all want the same port.
        config.pop("web", None)
        daemon.config.write_text(tomli_w.dumps(config))
        return daemon

    for cloudlet in town.cloudlets:
        prepare(cloudlet)
    town.start_cloudlets()
    joined = town.join(*(f"--vehicle={car}" for car in (*CARS, FLOODER)), "--stations", STATIONS)
    town.start(*(prepare(daemon) for daemon in joined if daemon.id != FLOODER))


class Soak:
    def __init__(self, town, links, rounds, rng):
        self._town = town
        self._links = links
        self._rounds = rounds
        self._schedule = town.federation.schedule
        self._referee = Referee([each.weather for each in rounds])
        self._traffic = Traffic(town, rng)
        self._flooder = Flooder(town)
        brokers = {f"{c}'s broker": town[c].children()[0] for c in CLOUDLETS if c in SPARED}
        self._gauge = Gauge({member: town[member].process.pid for member in SPARED} | brokers)
        self._threads = ThreadPoolExecutor()
        self._helpers = []
        self._killed = set()
        self._orders = []
        # When each car was first found without a live list, if it has none.
        self._listless_since = {}
        self._look_at = 0.0

    def run(self):
        first_at, is_over = self._schedule.opens_at(0), threading.Event()
        eventually(lambda: all([self._traffic.has_live_list(car) for car in CARS]))  # noqa: C419
        assert time.time() < first_at, "setting up took more than a round; try a longer tick"
        with self._threads:
            self._live_until(first_at, None)
            self._helpers.append(
                self._threads.submit(give_orders, self._town, self._orders, is_over)
            )
            try:
                for number, each in enumerate(self._rounds):
                    self._play(number, each)
            finally:
                is_over.set()
        for helper in self._helpers:
            helper.result()
        self._conclude()
        return self._referee

    def _steps(self, fault):
        """What starts it, and what ends it."""
        match fault:
            case plan.Kill(member=member):
                return partial(self._kill, member), partial(self._revive, member)
            case plan.Partition(side=side, is_silent=is_silent):
                cut = partial(self._links.cut, is_silent=is_silent)
                return partial(cut, side), partial(cut, ())
            case plan.Flood():
                for_s = (fault.ends - fault.starts) * self._schedule.round_s
                flood = partial(self._flooder.flood, fault.broker, fault.per_second, for_s)
                return lambda: self._helpers.append(self._threads.submit(flood)), lambda: None

    def _kill(self, member):
        self._killed.add(member)
        self._town[member].kill()

    def _revive(self, member):
        self._town[member].start()
        self._killed.remove(member)

    def _play(self, number, this):
        opens_at, round_s = self._schedule.opens_at(number), self._schedule.round_s
        self._listless_since.clear()
        steps = [step for f in this.faults for step in zip(f[:2], self._steps(f), strict=True)]
        for share, step in sorted(steps, key=lambda step: step[0]):
            self._live_until(opens_at + share * round_s, number)
            step()
        self._referee.counts.update(f"{type(fault).__name__.lower()}s" for fault in this.faults)
        # Before the end, so that the next round's first faults are on time.
        self._live_until(opens_at + 0.95 * round_s, number)
        self._check_devices()
        self._live_until(opens_at + round_s, number)
        found = len(self._referee.violations)
        print(f"round {number}, {this.weather}: {found} violation(s) so far", flush=True)

    def _live_until(self, moment, number):
        while (left_s := moment - time.time()) > 0:
            time.sleep(min(left_s, POLL_S))
            self._traffic.feed()
            if number is not None and time.time() >= self._look_at:
                self._look_at = time.time() + LOOK_EVERY_S
                self._look(number)

    def _look(self, number):
        for member in (member for member in MEMBERS if member not in self._killed):
            assert self._town[member].is_running, f"{member} has ended by itself"
        for helper in (helper for helper in self._helpers if helper.done()):
            helper.result()
        self._gauge.read()
        for car in CARS:
            since = self._listless_since.setdefault(car, time.time())
            if self._traffic.has_live_list(car):
                del self._listless_since[car]
            self._referee.note_list_gap(number, time.time() - since)

    def _check_devices(self):
        for member, source in self._traffic.sources.items():
            # So that after a kill it is the first to open its files.
            eventually(self._town[member].status)
            check = self._referee.check_car if member in CARS else self._referee.check_station
            check(member, records_of_the_living(self._town[member].folder), source.answered)

    def _conclude(self):
        town, referee, last = self._town, self._referee, len(self._rounds) - 1
        referee.check_memory(self._gauge.readings)
        referee.counts["flood messages"] = self._flooder.sent
        statuses = (town[cloudlet].status() for cloudlet in CLOUDLETS if cloudlet in SPARED)
        dropped = sum(sum(status["dropped"].values()) for status in statuses)
        referee.counts["messages that the spared cloudlets dropped"] = dropped
        referee.require(dropped > self._flooder.sent / 100, "the floods hardly reached a cloudlet")
        referee.counts["blocks"] = town.agreed_height()
        for order in self._orders:
            # By the round that it ended in, as one sent just before a storm is held up by that.
            referee.note_order(min(last, self._schedule.period(sum(order[:2])) - 1), order)
        for daemon in (town[member] for member in MEMBERS):
            referee.counts["certificates renewed"] += daemon.logged("renewed its certificate")
            referee.counts["times that a broker shut the flooder out"] += daemon.logged("shut out")
            referee.require(daemon.stop() == 0, f"{daemon.id} did not stop in good order")
        for cloudlet in CLOUDLETS:
            verifying = cli("ledger", "verify", path := town[cloudlet].folder / "ledger.sqlite")
            referee.require(verifying.returncode == 0, f"{cloudlet}'s ledger is not valid")
            with read_ledger(path) as ledger:
                held = [each for final in list(ledger)[1:] for each in final.block.transactions]
            referee.check_ledger(cloudlet, held, self._orders)
