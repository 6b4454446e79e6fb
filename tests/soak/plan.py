"""Who takes part, and what befalls them in each round. Times are shares of a round."""

from typing import NamedTuple

TICKS_PER_ROUND = 300
CLOUDLETS = tuple(f"cloudlet-{number}" for number in range(1, 5))
CARS = tuple(f"van-{number}" for number in range(1, 7))
STATIONS = ("station-1", "station-2")
MEMBERS = (*CLOUDLETS, *STATIONS, *CARS)
FLOODER = "flooder"
# Never killed, so that their memory can be judged. Partitions and floods reach them all the same.
SPARED = (*CLOUDLETS[:2], STATIONS[0], *CARS[:2])

CALM, FLOOD, STORM = "calm", "flood", "storm"
FIRST_WEATHER = (FLOOD, STORM, CALM, STORM)
LATER_WEATHER = (CALM, FLOOD, FLOOD, STORM, STORM, STORM)
# Uploads are taken for 2/7 of a round. Its cohort and its model follow at once.
BUSY_UNTIL = 0.34
# The rest is left for recovery, so that no round expires and the next starts with all in place.
STORM_UNTIL = 0.6
KILLS_PER_STORM = 6
# Messages a second. The lower one stays under the rate at which a broker shuts a device out.
FLOOD_RATES = (5000, 800)


class Kill(NamedTuple):
    starts: float
    ends: float
    member: str


class Partition(NamedTuple):
    starts: float
    ends: float
    # A cloudlet's broker is on its side.
    side: frozenset[str]
    # Whether bytes stall, as when a cable is cut. Otherwise connections are reset.
    is_silent: bool


class Flood(NamedTuple):
    starts: float
    ends: float
    broker: str
    per_second: int


class Round(NamedTuple):
    weather: str
    faults: tuple[Kill | Partition | Flood, ...]


def _moment(rng):
    """Mostly while cars align and upload, or while the cohort and the model are agreed."""
    return rng.choice((rng.uniform(0, 0.06), rng.uniform(0.28, BUSY_UNTIL), rng.uniform(0, 0.45)))


def _storm(rng):
    mortal = [each for each in MEMBERS if each not in SPARED]
    for member in rng.sample(mortal, KILLS_PER_STORM):
        yield Kill(starts := _moment(rng), starts + rng.uniform(0.005, 0.12), member)
    first, middle, last = sorted(_moment(rng) for _ in range(3))
    for starts, latest in ((first, middle), (middle, last), (last, STORM_UNTIL)):
        cloudlets = rng.sample(CLOUDLETS, rng.choice((0, 1, 1, 2, 2)))
        devices = rng.sample((*STATIONS, *CARS), rng.randint(1, 4))
        ends = min(latest, starts + rng.uniform(0.03, 0.25))
        yield Partition(starts, ends, frozenset((*cloudlets, *devices)), rng.random() < 0.5)
    yield Flood(starts := _moment(rng), starts + 0.06, rng.choice(CLOUDLETS), FLOOD_RATES[0])


def draw(rng, count):
    weathers, rounds = list(FIRST_WEATHER), []
    while len(weathers) < count:
        weathers += rng.sample(LATER_WEATHER, len(LATER_WEATHER))
    for weather in weathers[:count]:
        faults = _storm(rng) if weather == STORM else ()
        if weather == FLOOD:
            floods = sum(each.weather == FLOOD for each in rounds)
            # For the whole of the round's work, none of which can then wait for it to end.
            faults = [Flood(0.0, BUSY_UNTIL, rng.choice(CLOUDLETS), FLOOD_RATES[floods % 2])]
        rounds.append(Round(weather, tuple(faults)))
    return rounds
