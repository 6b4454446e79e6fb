"""What a whole federation spends on one encrypted round, and then on a list for every car."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.inputs.events import Reading, Recommend
from agent.vehicle.ranking import RankedList
from common.crypto.paillier import encryptor_for
from common.site import Record
from firmware_sim.broker import embedded_broker
from firmware_sim.demo.run import found_for
from firmware_sim.fleet import Fleet
from firmware_sim.stage import open_stage
from firmware_sim.town import CENTRE, generate_town

ROUND_DAYS = 7


class RunTime(Record, frozen=True, kw_only=True):
    """Processor seconds of all parties and their broker together, so waiting does not count."""

    cars: int
    # Of each kind.
    stations: int
    cloudlets: int
    key_bits: int
    visits_matched: int
    round_s: float
    lists_s: float


async def _list_for_every_car(fleet: Fleet) -> None:
    reading = Reading(latitude=CENTRE[0], longitude=CENTRE[1], charge_level=0.3, fuel_level=0.25)
    await fleet.ranked_list(0, reading)
    waiting = [fleet.stage.shells[car.context.identity.id] for car in fleet.vehicles[1:]]

    def have_all() -> bool:
        answers = [(car, car.handle(Recommend(reading=reading))) for car in waiting]
        waiting[:] = (car for car, a in answers if not (isinstance(a, RankedList) and a.live))
        return not waiting

    if not have_all():
        await fleet.stage.run_until("every car's list", have_all)


async def measure_run_time(
    seed: int, *, cars: int, stations: int, cloudlets: int, key_bits: int
) -> RunTime:
    town = generate_town(seed, ROUND_DAYS, cars=cars, chargers=stations, forecourts=stations)
    founding = found_for(town, cloudlets=cloudlets, key_bits=key_bits)
    # Held to the end, so that every party uses this table instead of building its own.
    _shared_table = encryptor_for(founding.federation.layout.key, len(town.visits))
    with TemporaryDirectory() as folder:
        async with (
            embedded_broker() as broker,
            open_stage(founding, broker, Path(folder), town.learn_until - 600) as stage,
        ):
            fleet = Fleet(stage, town)
            fleet.jump_to(stage.now)
            await stage.connect()
            started = time.process_time()
            await fleet.upload(0)
            await fleet.open_round(0)
            learned = time.process_time()
            await _list_for_every_car(fleet)
            return RunTime(
                cars=cars,
                stations=stations,
                cloudlets=cloudlets,
                key_bits=key_bits,
                visits_matched=sum(car.learner.rounds["0"].visits for car in fleet.vehicles),
                round_s=learned - started,
                lists_s=time.process_time() - learned,
            )
