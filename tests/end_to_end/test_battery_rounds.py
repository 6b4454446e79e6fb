"""Rounds that train the battery model, over a real broker."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
from msgspec.structs import replace

from agent.audit.gate import Gate
from cloudlet.chain.inspection import verify
from cloudlet.chain.store import read_ledger
from common.battery.health import shipped_health_model
from common.battery.published import floats_of
from common.battery.training_terms import DEFAULT_TERMS
from common.battery.windows import SMALL
from common.crypto.masking import words_of
from common.messages import Streams
from firmware_sim.demo.batteries import Batteries
from tests.support.battery import honest_steps
from tests.support.federation import running_fleet

START = shipped_health_model().weights
# So that noise alone is sure to pass the check.
GENTLE = replace(DEFAULT_TERMS, learning_rate=1e-4)


@asynccontextmanager
async def trained(founding, broker, folder, cars=6, terms=GENTLE, gradient=None):
    """Gives the fleet, and the weights that each car has come to."""
    weights = []

    async def train(job):
        steps = honest_steps(job.terms, gradient)
        moved = sum(floats_of(step.noised) for step in steps) * job.terms.learning_rate
        weights.append(floats_of(job.weights) - moved)
        return steps

    async with running_fleet(founding, broker, folder, batteries=cars) as fleet:
        batteries = Batteries(fleet, days=8)
        await batteries.publish(terms)
        await batteries.train(train)
        yield fleet, weights
        await batteries.fetch()


async def verdict_of(fleet):
    await fleet.upload(0)
    await fleet.open_round(0)
    return fleet.vehicles[0].context.federation.progress.rounds[-1].battery_verdict


def in_use(fleet):
    return fleet.vehicles[0].battery.models.model.weights


async def test_the_cars_swap_to_the_mean_of_their_models_and_no_update_shows(
    founding, either_broker, tmp_path
):
    async with trained(founding, either_broker, tmp_path) as (fleet, weights):
        await fleet.upload(0)
        held = [each.upload.battery for each in fleet.cloudlets[0].uploads._held.values()]
        assert await verdict_of(fleet) == "accepted"
    assert in_use(fleet) == pytest.approx(np.mean(weights, axis=0), abs=1e-6)
    assert np.abs(in_use(fleet) - START).max() > 1e-4
    bits = [
        np.unpackbits(words_of(each.masked).view(np.uint8)).reshape(-1, 32) for each in held if each
    ]
    # Unmasked, a small number's top bits would all be alike.
    assert [abs((each[:, 24] == each[:, 25]).mean() - 0.5) < 0.02 for each in bits] == [True] * 6
    assert sum(each.dropped.total() for each in (*fleet.cloudlets, *fleet.vehicles)) == 0
    with read_ledger(fleet.stage.ledger_file("cloudlet-2")) as store:
        assert verify(store).valid


@pytest.mark.parametrize("fault", ["down", "lying"])
async def test_the_same_with_one_member_faulty_and_a_car_gone(founding, broker, tmp_path, fault):
    async with trained(founding, broker, tmp_path) as (fleet, weights):
        await fleet.stage.stop(fleet.vehicles[5].context.identity.id)
        context = fleet.cloudlets[0].context
        honest = context.send

        def lie(message):
            if isinstance(message, Streams):
                message = replace(message, pieces={n: s[::-1] for n, s in message.pieces.items()})
            honest(message)

        context.send = lie
        if fault == "down":
            await fleet.stage.stop(context.identity.id)
        assert await verdict_of(fleet) == "accepted"
    assert in_use(fleet) == pytest.approx(np.mean(weights[:5], axis=0), abs=1e-6)


@pytest.mark.parametrize("offset", [-2, -1], ids=["of health", "of the spread"])
async def test_a_model_that_does_worse_is_rejected(founding, broker, tmp_path, offset):
    gradient = np.zeros(SMALL.parameters)
    gradient[offset] = -1
    terms = replace(DEFAULT_TERMS, learning_rate=0.1)
    async with trained(founding, broker, tmp_path, terms=terms, gradient=gradient) as (fleet, _):
        assert await verdict_of(fleet) == "worse"
    assert np.array_equal(in_use(fleet), START)


async def test_too_few_updates_stay_masked(founding, broker, tmp_path):
    async with trained(founding, broker, tmp_path, cars=4) as (fleet, _):
        sent, honest = [], fleet.cloudlets[0].context.send
        fleet.cloudlets[0].context.send = lambda message: (
            sent.append(type(message)) or honest(message)
        )
        assert await verdict_of(fleet) == "too-few"
    assert sent
    assert Streams not in sent


async def test_a_seed_that_does_not_open_costs_the_battery_model_alone(
    founding, broker, tmp_path, monkeypatch
):
    masked = Gate._masked

    def broken(gate, *arguments):
        update = masked(gate, *arguments)
        is_first = gate._context.identity.id == "vehicle-01"
        return replace(update, seeds=update.seeds[::-1]) if is_first else update

    monkeypatch.setattr(Gate, "_masked", broken)
    async with trained(founding, broker, tmp_path) as (fleet, _):
        assert await verdict_of(fleet) == "out-of-range"
    assert np.array_equal(in_use(fleet), START)
    assert fleet.vehicles[0].models.round == 0
