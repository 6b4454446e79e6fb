"""An honest cloudlet: a real core, and in place of its shell a disk that survives crashes."""

import math

from cloudlet.core import CloudletCore
from common.context import Context
from common.state import State
from tests.simulator.founding import SCHEDULE
from tests.simulator.network import below_federation
from tests.simulator.shortcuts import signer

CRASHES = ("between steps", "before its writes", "before its packets", "with an old ledger")
# What a shell takes to come round to a due alarm or a job.
STEP_S = 0.001
# Alarms in a row that were due again as soon as they had rung.
SPINS = 50


class Node:
    def __init__(self, world, name, skew_s):
        self.name, self.skew_s = name, skew_s
        self.core, self.filters = None, frozenset()
        self.archive, self.writes = [world.genesis.final], []
        # A crash that waits for a step with something to tear.
        self.doom = None
        self._world, self._clock = world, world.clock
        self._wakes_at, self._spins = math.inf, 0
        self._clock.after(world.rng.uniform(0, SCHEDULE.tick_s), self._tick)

    @property
    def now(self):
        return self._clock.now + self.skew_s

    def start(self):
        self.doom = None
        if self.core is None:
            context = Context(self._world.genesis, signer(self.name), State(self.writes), self.now)
            self.core = CloudletCore(context, self.archive)
            self.filters = self.filters or frozenset(map(below_federation, self.core.topics()))
            self.core.connected(self.now)
            self._flush()

    def crash(self, how):
        if self.core is None:
            return
        if how in ("before its writes", "before its packets"):
            self.doom = how
            return
        # A block that nobody else holds would be lost for good, which is no restart.
        others = [len(node.archive) for node in self._world.staying if node is not self]
        if how == "with an old ledger" and 1 < len(self.archive) <= min(others):
            del self.archive[self._world.rng.randrange(1, len(self.archive)) :]
            self._fall(how)
        else:
            self._fall("between steps")

    def _fall(self, how):
        self.core, self.doom = None, None
        self._world.counts["restarts", how] += 1
        self._clock.after(self._world.rng.choice((0.01, 0.01, 0.3, 2.0)), self.start)

    def receive(self, topic, payload):
        if self.core is not None:
            self.core.receive(topic, payload, self._clock.now + self.skew_s)
            self._flush()

    def _tick(self):
        self._clock.after(SCHEDULE.tick_s, self._tick)
        if self.core is not None and self._world.is_ticking:
            self.core.tick(self.now)
            self._flush()

    def _wake(self):
        if self._wakes_at > self._clock.now:
            return
        self._wakes_at, core = math.inf, self.core
        if core is None:
            return
        if core.context.jobs:
            core.work(self.now)
        elif (alarm_at := core.alarm_at) is not None and alarm_at <= self.now:
            core.advance(self.now)
            self._spins = self._spins + 1 if (core.alarm_at or math.inf) <= self.now else 0
            if self._spins == SPINS:
                self._world.referee.flag("spin", f"{self.name} keeps setting an alarm for now")
        self._flush()

    def _flush(self):
        world, core = self._world, self.core
        blocks, writes, packets = core.take_effects()
        if blocks:
            self.archive += blocks
            world.on_blocks(self, blocks)
            if self.doom == "before its writes":
                self._fall(self.doom)
                return
        if writes:
            self.writes += writes
            world.workload.on_writes(self, writes)
            if packets and self.doom == "before its packets":
                for packet in packets[: world.rng.randrange(len(packets))]:
                    world.on_packet(self, packet)
                self._fall(self.doom)
                return
        for packet in packets:
            world.on_packet(self, packet)
        world.liars.watch(self)
        due_at = self.now if core.context.jobs else core.alarm_at
        if due_at is not None:
            wakes_at = max(due_at - self.skew_s, self._clock.now) + STEP_S
            if wakes_at < self._wakes_at:
                self._wakes_at = wakes_at
                self._clock.at(wakes_at, self._wake)
