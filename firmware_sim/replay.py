"""A scenario from a real charging log and station files, with the gaps filled by assumption."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

from agent.config import Car
from common.errors import InputError
from common.files.stations import Stations
from common.files.visits import LoggedVisit, VisitLog
from common.model.privacy import SMALLEST_COHORT
from common.schedule import DAY_S
from common.site import RAPID_KW
from firmware_sim.scenario import Scenario, Visit
from firmware_sim.town import HYBRID_TANK, refuels, without_clashes

FLEET_SIZE = 50
# In a log that names no users, the share of visits that the fleet makes.
ANONYMOUS_FLEET_SHARE = 0.6
# Assumed: how far a car's clock is off, and the share of a charge that its own gauge sees.
CLOCK_ERROR_S = 40
DELIVERED_SHARE = (0.88, 0.96)
# At the most; the rest of a short log is kept for scoring.
LEARNING_SHARE = 0.7
SHORTEST_LEARNING_S = 3600.0
MAX_SCORED_VISITS = 20_000
# A charger whose clock was never set would otherwise start the replay in 1970.
EARLIEST_CREDIBLE = datetime(2000, 1, 1, tzinfo=UTC).timestamp()
# Logs say nothing of the cars. These inlets never limit a charge, so the log's times stand.
ASSUMED_CAR = Car(
    battery_kwh=30.0,
    plugs={
        "ccs2": 350.0,
        "ccs1": 350.0,
        "chademo": 350.0,
        "nacs": 350.0,
        "gbt": 350.0,
        "type2": 43.0,
    },
    tank=HYBRID_TANK,
)


def _judge(logged: LoggedVisit, stations: Stations) -> Visit | str:
    """The visit, if it is a public rapid charge of ordinary size, or else why it is left out."""
    if logged.started_at < EARLIEST_CREDIBLE:
        return "dated before 2000"
    if logged.point not in stations.points:
        return "unknown point"
    site, bank = stations.points[logged.point]
    product = max(stations.sites[site].banks[bank].products, key=lambda each: each.power_kw or 0)
    if stations.sites[site].access != "public":
        return "not public"
    if (product.power_kw or 0) < RAPID_KW:
        return f"under {RAPID_KW:.0f} kW"
    if not 60 <= logged.ended_at - logged.started_at <= 120 * 60:
        return "not 1 to 120 minutes"
    if not 0.5 <= logged.energy_kwh <= 100:
        return "not 0.5 to 100 kWh"
    return Visit(site, bank, product, logged.started_at, logged.ended_at, logged.energy_kwh)


def rapid_charges(
    log: VisitLog, stations: Stations, source: object
) -> tuple[list[tuple[LoggedVisit, Visit]], Counter[str]]:
    """Those that can be replayed, and a count of the rest by reason."""
    charges, skipped = [], Counter(log.skipped)
    for logged in log.visits:
        verdict = _judge(logged, stations)
        if isinstance(verdict, str):
            skipped[verdict] += 1
        else:
            charges.append((logged, verdict))
    if not charges:
        reasons = ", ".join(f"{count} {reason}" for reason, count in skipped.most_common())
        raise InputError(f"{source}: no public rapid charge is left to replay ({reasons})")
    return charges, skipped


def assign_cars(rng: Random, charges: list[tuple[LoggedVisit, Visit]]) -> Iterator[Visit]:
    users = Counter(logged.user for logged, _ in charges if logged.user is not None)
    fleet: dict[str | None, int] = {u: n for n, (u, _) in enumerate(users.most_common(FLEET_SIZE))}
    for logged, visit in charges:
        car = fleet.get(logged.user)
        if not users and rng.random() < ANONYMOUS_FLEET_SHARE:
            car = rng.randrange(FLEET_SIZE)
        offset_s, share = rng.uniform(-CLOCK_ERROR_S, CLOCK_ERROR_S), rng.uniform(*DELIVERED_SHARE)
        yield replace(visit, car=car, clock_offset_s=offset_s, delivered_share=share)


def replay_log(
    log: VisitLog, stations: Stations, *, days: float, seed: int, source: object
) -> Scenario:
    rng, (charges, skipped) = Random(seed), rapid_charges(log, stations, source)
    starts_at = charges[0][1].started_at
    learning_s = min(days * DAY_S, LEARNING_SHARE * (charges[-1][1].started_at - starts_at))
    if learning_s < SHORTEST_LEARNING_S:
        raise InputError(
            f"{source}: its rapid charges span too little time to learn from and score"
        )
    learn_until = starts_at + learning_s
    learned = sum(visit.started_at < learn_until for _, visit in charges)
    visits = list(assign_cars(rng, charges))[: learned + MAX_SCORED_VISITS]
    fleet_size = max(SMALLEST_COHORT, *((visit.car or 0) + 1 for visit in visits))
    cars = (ASSUMED_CAR,) * fleet_size
    visits += refuels(rng, stations.sites, cars, starts_at, learn_until)
    provenance = (
        "Real: the times, sites and energies of the charges, and the stations' positions, power, "
        "access and fuel prices.",
        f"Assumed: the fleet is the log's {fleet_size} busiest users (or, if it names none, "
        f"{ANONYMOUS_FLEET_SHARE:.0%} of its visits), all hybrids with 30 kWh, who never queued; "
        "their clocks are off by up to 40 s and they lose 4 to 12 % in charging. Pump counts, and "
        "any tariff or plug that the files lack, are assumed too.",
        "Generated: all visits to forecourts. They are not scored.",
    )
    return Scenario(
        stations.sites, cars, without_clashes(visits), starts_at, learn_until, provenance, skipped
    )
