"""`demo`: founds a federation for a scenario, asks for a list, learns, and asks again."""

import math
import statistics
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from agent.audit.log import PrivacySpent
from agent.battery.child import Train, can_train, training_child
from agent.inputs.events import ClaimStation, Reading
from agent.vehicle.ranking import Entry
from common.brokers import Broker
from common.crypto.paillier import encryptor_for
from common.federation import BatteryVerdict
from common.founding import Founding, found
from common.model import privacy
from common.model.published import loss_terms_of
from common.model.schema import station_schema
from common.model.solver import Solver
from common.schedule import DAY_S, WEEK_S, Schedule
from common.site import Record
from firmware_sim.demo.batteries import Batteries, BatterySummary
from firmware_sim.demo.scoring import Accuracy, score
from firmware_sim.fleet import Fleet
from firmware_sim.scenario import Scenario
from firmware_sim.stage import open_stage

# The car asks at this time of day (UTC) on both occasions, so that the lists are comparable.
ASKS_AT_S = 14 * 3600
# Enough for a round of training, and no more, as each takes about a second.
BATTERIES = 6
BATTERY_DAYS = 150

Say = Callable[[str], None]


class RoundSummary(Record, frozen=True):
    round: int
    cohort_size: int
    # Known only because every car is simulated here; a real cloudlet sees just a noised count.
    visits_matched: int
    # For service time, over all rounds so far, from the noised sums.
    loss_terms: dict[str, float]
    # None without the `train` extra.
    battery_verdict: BatteryVerdict | None


class Pages(Record, frozen=True):
    """Their URLs."""

    driver: str
    operator: str


class DemoResult(Record, frozen=True, kw_only=True):
    # Where the car asked from, and how full it was.
    reading: Reading
    ranked: tuple[Entry, ...]
    ranked_before: tuple[Entry, ...]
    excluded: dict[str, int]
    rounds: int
    round_summaries: list[RoundSummary]
    charging_time_error_min: Accuracy | None
    batteries: list[BatterySummary]
    privacy: PrivacySpent
    key_bits: int
    provenance: tuple[str, ...]
    skipped: dict[str, int]
    dropped_messages: int
    height: int
    head: str
    ledgers: list[str]
    report: str
    pages: Pages | None = None


def found_for(
    scenario: Scenario, *, cloudlets: int, key_bits: int, solver: Solver = "newton"
) -> Founding:
    """Rounds of a week at the most, that together cover the scenario's time for learning."""
    learning_s = scenario.learn_until - scenario.starts_at
    round_s = learning_s / math.ceil(learning_s / WEEK_S)
    return found(
        sites=scenario.sites,
        vehicles=len(scenario.cars),
        brokers=[None] * cloudlets,
        schema=station_schema(),
        terms=privacy.default_terms(),
        schedule=Schedule.every(round_s, starts_at=scenario.starts_at),
        solver=solver,
        key_bits=key_bits,
    )


def _last_asking_time(before: float) -> float:
    return (before - 600 - ASKS_AT_S) // DAY_S * DAY_S + ASKS_AT_S


def _reading(scenario: Scenario) -> Reading:
    """A hybrid that is low on both, in the middle of where the visits are."""
    visited = [scenario.sites[visit.site] for visit in scenario.visits]
    return Reading(
        latitude=statistics.median(site.latitude for site in visited),
        longitude=statistics.median(site.longitude for site in visited),
        charge_level=0.2,
        fuel_level=0.25,
    )


def _summary(fleet: Fleet, number: int) -> RoundSummary:
    schema, model = fleet.federation.schema, fleet.vehicles[0].models.model
    assert model is not None
    matched = sum(car.learner.rounds[str(number)].visits for car in fleet.vehicles)
    final = fleet.vehicles[0].context.federation.progress.rounds[-1]
    return RoundSummary(
        number, model.cohort_size, matched, loss_terms_of(schema, model), final.battery_verdict
    )


async def _learn(
    fleet: Fleet, batteries: Batteries, train: Train | None, rounds: int, say: Say
) -> list[RoundSummary]:
    summaries = []
    for number in range(rounds):
        if train is not None:
            say(f"Round {number + 1} of {rounds}: cars train the battery model as they charge")
            await batteries.train(train)
        say(f"Round {number + 1} of {rounds}: receipts, alignment and audited uploads")
        await fleet.upload(number)
        say(f"Round {number + 1} of {rounds}: the committee opens the cohort's sum")
        await fleet.open_round(number)
        summaries.append(_summary(fleet, number))
    return summaries


@asynccontextmanager
async def played_demo(
    scenario: Scenario, founding: Founding, broker: Broker, folder: Path, say: Say
) -> AsyncIterator[tuple[DemoResult, Fleet]]:
    """The fleet stays connected until the context is left."""
    federation, reading = founding.federation, _reading(scenario)
    schedule = federation.schedule
    rounds = round((scenario.learn_until - scenario.starts_at) / schedule.round_s)
    # Held to the end, so that every party uses this table instead of building its own.
    _shared_table = encryptor_for(federation.layout.key, len(scenario.visits))
    starts_at = _last_asking_time(schedule.opens_at(0))
    async with open_stage(founding, broker, folder, starts_at) as stage:
        # Started first, so that it loads torch meanwhile.
        async with training_child() if can_train() else nullcontext() as train:
            say(
                f"Connecting {len(founding.identities) - 1} members in {len(federation.zone)} zones"
            )
            fleet = Fleet(stage, scenario, BATTERIES)
            fleet.jump_to(stage.now)
            batteries = Batteries(fleet, days=BATTERY_DAYS)
            await stage.connect()
            if train is not None:
                await batteries.publish()
            say("Asking for a list before any learning")
            before = await fleet.ranked_list(0, reading)
            summaries = await _learn(fleet, batteries, train, rounds, say)
        say("Asking again, and claiming the best station")
        fleet.jump_to(_last_asking_time(stage.now) + DAY_S)
        after, car = await fleet.ranked_list(0, reading), fleet.vehicles[0]
        if after.ranked:
            stage.shells[car.context.identity.id].handle(
                ClaimStation(station=after.ranked[0].station_id)
            )
            await stage.run_until(
                "the claim", lambda: any(s.status()["claims"] for s in fleet.stations)
            )
        say("Scoring the model on later visits")
        result = DemoResult(
            reading=reading,
            ranked=after.ranked,
            ranked_before=before.ranked,
            excluded=after.excluded,
            rounds=rounds,
            round_summaries=summaries,
            charging_time_error_min=score(scenario, federation.schema, car.models.theta),
            batteries=batteries.summaries(),
            privacy=car.learner.spent(),
            key_bits=federation.layout.key.bits,
            provenance=(
                *scenario.provenance,
                "The batteries' signals are generated, and age unusually fast.",
            ),
            skipped=dict(scenario.skipped),
            dropped_messages=sum(shell.core.dropped.total() for shell in stage.shells.values()),
            height=fleet.cloudlets[0].chain.height,
            head=fleet.cloudlets[0].chain.head.header.hash.hex(),
            ledgers=[str(stage.ledger_file(cloudlet)) for cloudlet in federation.roster.cloudlet],
            report=str(folder / "report.html"),
        )
        yield result, fleet
