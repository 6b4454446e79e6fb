"""One seed: a round's storms, each followed by a healing that must bring progress, then quiet."""

import hashlib
import random
import traceback
from collections import Counter
from typing import NamedTuple

from common import wire
from common.kinds import MESSAGE_KINDS
from common.ledger.messages import Ballot, Submission
from common.messages import Shares, UploadsRequest
from tests.simulator.clock import Clock
from tests.simulator.founding import ROUND, SCHEDULE, genesis_of
from tests.simulator.liars import Liars
from tests.simulator.network import LONGEST_DELAY_S, Network, Weather
from tests.simulator.node import CRASHES, Node
from tests.simulator.plan import draw_plan
from tests.simulator.referee import Referee
from tests.simulator.shortcuts import shortcuts
from tests.simulator.workload import Workload

# From a healing until all that is owed is final everywhere, while the liars go on lying.
PROGRESS_S = 240.0
# From when the liars stop until no honest cloudlet has anything left to say or to wait for.
QUIET_S = 120.0
LOOK_EVERY_S = 0.25
CHATTER = (Ballot, Submission, UploadsRequest, Shares)


class Outcome(NamedTuple):
    seed: int
    counts: Counter
    violations: dict[str, str]
    slowest_progress_s: float
    # A hash of every honest packet, with its time.
    transcript: str


class ViolationError(Exception):
    """Ends a seed that cannot go on."""


class World:
    def __init__(self, seed):
        self.rng, self.counts = random.Random(seed), Counter()
        self.plan = plan = draw_plan(seed, self.rng)
        self.genesis = genesis_of(plan.size, plan.committee_faults, salt=seed)
        self._lead_s = max(plan.skews_s.values())
        self.clock = Clock(SCHEDULE.opens_at(ROUND) - self._lead_s - 1)
        self.network = Network(self.clock, self.rng, self.counts)
        self.referee = Referee(self.genesis, plan, self.counts)
        self.workload, self.liars = Workload(self), Liars(self)
        self.staying = []
        # Ticks are skipped between storms, where they would bring only minutes of heartbeats.
        self.is_ticking = True
        self.slowest_progress_s, self.transcript = 0.0, hashlib.sha256()
        self._chatter_at, self._has_uploads = 0.0, False

    def _add_node(self, name):
        node = self.network.nodes[name] = Node(self, name, self.plan.skews_s[name])
        if name != self.plan.leaver:
            self.staying.append(node)
        self.clock.after(0, node.start)

    def on_blocks(self, node, finals):
        roll, federation = self.referee.roll, node.core.chain.federation
        if finals[-1].header.height not in self.referee.finals:
            self.network.on_first_to_decide(node.name)
        self.referee.on_blocks(node, finals)
        if "fork" in self.referee.violations:
            raise ViolationError
        if self.plan.joiner in federation.roster.cloudlet.keys() - self.network.nodes.keys():
            self._add_node(self.plan.joiner)
        if not self._has_uploads and federation.progress.rounds:
            self._has_uploads = True
            self.workload.book_uploads()
        if roll != self.referee.roll:
            self.clock.after(self.rng.uniform(0, 1), self.liars.answer)

    def on_packet(self, node, packet):
        self.transcript.update(packet.payload)
        _, message = wire.unpack(MESSAGE_KINDS[wire.kind_of(packet.topic)], packet.payload)
        if isinstance(message, CHATTER) and node.name != self.plan.leaver:
            self._chatter_at = self.clock.now
        self.referee.on_message(node.name, message)
        self.network.publish(node.name, packet.topic, packet.payload)
        self.liars.overhear(node, message)

    def run(self):
        self.counts["seeds", f"of {self.plan.size} cloudlets"] += 1
        self.counts["seeds", "with clock skew"] += any(self.plan.skews_s.values())
        self.counts["seeds", "with t = 2"] += self.plan.committee_faults == 2
        self.counts["seeds", "with over t liars on the committee"] += not self.plan.promises_opening
        for name in self.plan.skews_s:
            if name != self.plan.joiner:
                self._add_node(name)
        storms = [(self.clock.now, "open")]
        if self.rng.random() < 0.25:
            storms.append((SCHEDULE.closes_at(ROUND) - 4, "open"))
        if self.rng.random() < 0.9:
            storms.append((SCHEDULE.settles_at(ROUND) - self._lead_s - 1, "model"))
        else:
            # As after an outage: the cohort and the model race the round's expiry.
            self.counts["seeds", "with a round about to expire"] += 1
            storms.append((SCHEDULE.opens_at(ROUND + 1) - self.rng.uniform(0, 6), "next round"))
        changes_at = self.rng.choice(storms)
        for storm in storms:
            starts_at, round_step = storm
            self.clock.run_until(starts_at)
            self.is_ticking, self.liars.is_lying = True, True
            self._storm(changes_validators=storm is changes_at)
            self._await_progress(round_step)
            self._await_quiet(round_step, for_s=SCHEDULE.tick_s if storm is storms[-1] else 0.0)
            self.is_ticking = False

    def _storm(self, *, changes_validators):
        clock, rng, network = self.clock, self.rng, self.network
        nodes, length_s = list(network.nodes.values()), rng.uniform(2, 8)

        def sometime(call, *arguments):
            clock.after(rng.uniform(0, length_s), call, *arguments)

        network.weather = Weather.draw(rng)
        for _ in range(rng.choice((0, 1, 1, 2))):
            sometime(self.workload.submit_any)
        if changes_validators:
            sometime(self.workload.change_validators)
        for _ in range(rng.choice((0, 0, 1, 2))):
            sometime(network.partition)
            sometime(network.mend)
        for _ in range(rng.choice((0, 1, 2, 4))):
            sometime(rng.choice(nodes).crash, rng.choice(CRASHES))
        sometime(self._stir, rng.choice(nodes))
        clock.run_until(clock.now + length_s)
        network.heal()
        for node in network.nodes.values():
            node.start()

    def _stir(self, node):
        if node.core is not None:
            self.liars.watch(node, stirs=True)

    def _undone(self, round_step):
        if any(len(node.archive) <= len(self.referee.finals) for node in self.staying):
            return "a cloudlet is behind"
        return self.workload.undone(self.staying[0].core.chain.federation, round_step)

    def _await(self, kind, limit_s, complaint):
        started_at = self.clock.now
        while (reason := complaint()) is not None:
            if self.clock.now - started_at > limit_s:
                self.referee.flag(kind, f"after {limit_s:.0f} s, {reason}")
                raise ViolationError
            self.clock.run_until(self.clock.now + LOOK_EVERY_S)
        return self.clock.now - started_at

    def _await_progress(self, round_step):
        if round_step == "model" and not self.plan.promises_opening:
            round_step = "cohort"
        took_s = self._await("no progress", PROGRESS_S, lambda: self._undone(round_step))
        self.slowest_progress_s = max(self.slowest_progress_s, took_s)
        self.counts["healings", "with progress"] += 1

    def _await_quiet(self, round_step, *, for_s):
        def complaint():
            if any(node.core.alarm_at is not None for node in self.staying):
                return "a cloudlet still has an alarm set"
            if self.clock.now - self._chatter_at < for_s:
                return "the cloudlets are still talking"
            return self._undone(round_step)

        self.liars.is_lying = False
        if not self.plan.promises_opening:
            # Late enough that no wrong answer is still under way.
            self.clock.after(LONGEST_DELAY_S + 1, self.liars.answer)
        self._await("no quiet", QUIET_S, complaint)


def run_seed(seed):
    with shortcuts():
        world = World(seed)
        try:
            world.run()
        except ViolationError:
            pass
        except Exception:
            world.referee.flag("exception", traceback.format_exc())
        world.referee.finish()
    violations, transcript = world.referee.violations, world.transcript.hexdigest()
    return Outcome(seed, world.counts, violations, world.slowest_progress_s, transcript)
