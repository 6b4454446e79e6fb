"""Runs the rounds. Whenever a victim has died, it is examined, started again and told it all."""

import random
import signal
import time
from contextlib import ExitStack

from agent.audit.accountant import steps_within
from agent.config import StationConfig, VehicleConfig
from agent.station.receipts import Posting
from agent.vehicle.delivery import Participation
from common.battery.training_terms import DEFAULT_TERMS
from common.config import load_config, load_identity
from common.model.privacy import SMALLEST_COHORT
from firmware_sim.battery.packs import BATTERY
from tests.crashes import plan
from tests.crashes.contents import Opener
from tests.crashes.forking import Victim, open_nursery
from tests.crashes.plan import BATTERY_EPSILON, CAR, CLOUDLET, STATION
from tests.crashes.referee import Referee, require
from tests.crashes.remains import examine_the_dead, records_of_the_living
from tests.crashes.sources import HOUR_S, Life, Source, unless_down
from tests.crashes.summary import ACKNOWLEDGED, SENT, STORED, UNSTORED, Summary
from tests.crashes.watcher import watch_uploads
from tests.support.processes import cli_json
from tests.support.town import Town

# No certificate may come up for renewal, as the broker's clock does not skip.
TOWN_OPTIONS = ("--tick-s", 0.05, "--t-pool-s", 0, "--certificate-days", 3660)
SECTION = f"[battery]\nrated_ah = {BATTERY.rated_ah}\ncells_in_series = {BATTERY.cells_in_series}\n"
ONE_STATION = "id,latitude,longitude,power_kw,ports,price_per_kwh\nA1,56.462,-2.97,50,2,0.39\n"
POLL_S = 0.02
# Only a run that is failing waits this long for one step, or needs so many more rounds.
TIMEOUT_S = 240
SPARE_ROUNDS = 20


def run_trial(kills, seed, *, uses_torch=True, mutation=None):
    """Returns a Summary, or raises ViolationError."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        nursery = stack.enter_context(open_nursery(uses_torch=uses_torch, mutation=mutation))
        # A cloudlet's own broker would die with it, and the watcher would miss what came next.
        town = stack.enter_context(Town(*TOWN_OPTIONS, cloudlets=1, shares_broker=True))
        uploads_seen = stack.enter_context(watch_uploads(town, town.cloudlets[0]))
        return Trial(town, nursery, uploads_seen).run(rng, *plan.draw(rng, kills))


class Trial:
    def __init__(self, town, nursery, uploads_seen):
        self._town = town
        self._schedule = town.federation.schedule
        self._nursery = nursery
        self._uploads_seen = uploads_seen
        self._victims = {}
        self._sources = {}
        self._life = self._referee = None
        self._summary = Summary()

    def run(self, rng, first_kills, kills_by_round):
        self._set_up(rng, first_kills)
        for kills in kills_by_round:
            self._play_round(kills)
        # On a busy machine, alignment can time out and leave its visits unused.
        for _ in range(SPARE_ROUNDS):
            if self._has_done_enough():
                break
            self._play_round([])
        require(self._has_done_enough(), "kills are left over, or most visits were never used")
        return self._conclude()

    def _has_done_enough(self):
        is_used = 2 * len(self._referee.round_of_visit) > len(self._life.visits)
        return is_used and not any(victim.fuses for victim in self._victims.values())

    def _start(self, role, daemon, kills):
        victim = Victim(role, daemon.config, self._nursery)
        self._victims[role] = self._town.daemons[victim.id] = victim
        self._lay(kill for kill in kills if kill.aim.victim == role)
        victim.start()

    def _lay(self, kills):
        for kill in kills:
            self._victims[kill.aim.victim].fuses.lay(kill)

    def _set_up(self, rng, kills):
        town, cloudlet = self._town, self._town.cloudlets[0]
        self._start(CLOUDLET, cloudlet, kills)
        self._until(lambda: not self._victims[CLOUDLET].fuses and self._ask(CLOUDLET, "status"))
        # No round opens for a smaller fleet. The others stay away, so no cohort is ever opened.
        fleet = (f"--vehicle=van-{number}" for number in range(SMALLEST_COHORT))
        (stations := town.folder / "stations.csv").write_text(ONE_STATION)
        town.join(*fleet, "--stations", stations)
        town.operate("battery", "publish")
        car, station = town["van-0"], town["station-1"]
        car.edit("[car]\n", f"{SECTION}\n[car]\n")
        car.edit("battery_epsilon = 6.0", f"battery_epsilon = {BATTERY_EPSILON}")

        self._sources = {CAR: Source(car), STATION: Source(station)}
        site = load_config(station.config, StationConfig).site
        self._life = Life(rng, site, self._sources[CAR], self._sources[STATION])
        key = load_identity(cloudlet.folder / "key.json")
        opener = Opener(town.federation, key, car, load_config(car.config, VehicleConfig).car)
        self._referee = Referee(self._schedule, opener, self._life.visits, car.id, station.id)
        self._start(CAR, car, kills)
        self._start(STATION, station, kills)
        # A car keeps no visit to a station that it has not read of.
        height = self._until(lambda: self._ask(CLOUDLET, "status"))["height"]
        for role in self._sources:
            self._until(lambda role=role: self._ask(role, "status").get("height") == height)

    def _play_round(self, kills):
        number, referee = self._summary.rounds, self._referee
        self._lay(kills)
        self._nursery.skip_to(now := self._schedule.opens_at(number) - HOUR_S)
        self._life.live_until(now)
        self._until(lambda: all(source.feed() for source in self._sources.values()))
        self._until(lambda: self._ask(CAR, "audit_log").get("battery", {}).get("has_update"))

        # Or the car would lose both its queries to the kills that are aimed at the receipts.
        with self._victims[CAR].paused():
            self._nursery.skip_to(self._schedule.opens_at(number))
            self._until(lambda: self._has_posted(number), feeding=[STATION])
        self._until(lambda: number in referee.digests and self._is_acknowledged())
        records = self._until(lambda: self._records(CAR))
        referee.check_car(records, self._sources[CAR].answered, has_sent_all=True)
        records = self._until(lambda: self._records(STATION))
        referee.check_station(records, self._sources[STATION].answered)

        self._nursery.skip_to(self._schedule.settles_at(number))
        self._until(lambda: str(number) in self._ask(CLOUDLET, "status").get("cohorts", ()))
        cohorts = self._until(lambda: self._ask(CLOUDLET, "status"))["cohorts"]
        require(cohorts[str(number)] == 1, f"round {number}'s acknowledged upload was lost")
        self._summary.rounds += 1

    def _ask(self, role, request):
        """Empty while it is down."""
        with unless_down():
            return self._victims[role].ask(type=request)
        return {}

    def _records(self, role):
        """None until it answers, so that it is the first to open its files after a kill."""
        is_online = self._ask(role, "status").get("online")
        return records_of_the_living(self._victims[role].folder) if is_online else None

    def _has_posted(self, number):
        records = self._records(STATION)
        return records and any(each.period == number for each in records.of("posted", Posting))

    def _is_acknowledged(self):
        return (records := self._records(CAR)) and self._upload_stage(records) == ACKNOWLEDGED

    def _upload_stage(self, records):
        number = self._summary.rounds
        stored = next((p for p in records.of("rounds", Participation) if p.round == number), None)
        if stored is None:
            return UNSTORED
        if stored.is_acknowledged:
            return ACKNOWLEDGED
        return SENT if number in self._referee.digests else STORED

    def _until(self, condition, feeding=(CAR, STATION)):
        give_up_at = time.monotonic() + TIMEOUT_S
        while True:
            if self._referee is not None:
                self._referee.see(self._uploads_seen())
            for victim in self._victims.values():
                if victim.has_died:
                    self._examine(victim)
                    victim.start()
            for role in self._sources.keys() & feeding:
                self._sources[role].feed()
            if result := condition():
                return result
            require(time.monotonic() < give_up_at, f"round {self._summary.rounds} is stuck")
            time.sleep(POLL_S)

    def _examine(self, victim):
        status, (kill, was_in_sqlite) = victim.kill(), victim.fuses.after_death()
        require(kill and status == -signal.SIGKILL, f"the {victim.role} ended with status {status}")
        self._summary.kills[victim.role, kill.aim.phase] += 1
        self._summary.kills_in_sqlite += was_in_sqlite
        damage, records = examine_the_dead(victim.folder)
        require(not damage, f"the {victim.role}'s files are damaged: {damage}")
        if victim.role == CLOUDLET:
            return
        source = self._sources[victim.role]
        source.rewind()
        self._referee.see(self._uploads_seen())
        if victim.role == STATION:
            self._referee.check_station(records, source.answered)
            return
        self._referee.check_car(records, source.answered)
        if kill.aim.phase == plan.UPLOAD:
            self._summary.upload_stages[self._upload_stage(records)] += 1

    def _conclude(self):
        summary, referee = self._summary, self._referee
        ledger = self._victims[CLOUDLET].folder / "ledger.sqlite"
        verdict = cli_json("ledger", "verify", ledger)
        require(verdict["valid"], "the ledger is not valid")
        summary.ledger_height = verdict["height"]
        summary.uploads, summary.sendings = len(referee.digests), referee.sendings
        summary.visits_made, summary.visits_used = (
            len(self._life.visits),
            len(referee.round_of_visit),
        )
        summary.updates, summary.windows_used = (
            len(referee.round_of_update),
            len(referee.steps_sent),
        )
        last_affordable = steps_within(BATTERY_EPSILON) - DEFAULT_TERMS.steps
        summary.windows_exhausted = sum(s > last_affordable for s in referee.steps_sent.values())
        return summary
