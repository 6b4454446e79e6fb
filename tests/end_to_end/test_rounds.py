"""Whole rounds, with real brokers, SQLite files and encryption."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from agent.audit.gate import Gate
from agent.config import PrivacyDemands
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from common.ledger.messages import SyncReply
from common.messages import QueryReply, Shares
from common.model.published import objective_of
from common.receipts import possible_identifiers, visit_identifier
from firmware_sim.demo.scoring import join_visits
from firmware_sim.evaluation.learning import Joined, Private
from tests.support.federation import TOWN, running_fleet, small_founding
from tests.support.ledger import Ledger


@pytest.fixture
def drafts(monkeypatch):
    seen, noised = [], Gate.noised

    def noting(gate, draft):
        seen.append(SimpleNamespace(**vars(draft), slots=noised(gate, draft)))
        return seen[-1].slots

    monkeypatch.setattr(Gate, "noised", noting)
    return seen


def plain_sums(federation, drafts, round_number, cars):
    """What a round must open: these cars' joined records, plus the noise that they drew."""
    schema, layout = federation.schema, federation.layout
    records = [
        np.concatenate(
            [schema.fixed_point(party, each.record[span]) for party, span in schema.columns.items()]
        )
        for each in join_visits(TOWN, schema)
        if each.visit.car in cars
        and federation.schedule.period(each.visit.ended_at) == round_number
    ]
    noise = sum(d.slots - layout.plain_slots(d.rows) for d in drafts if d.round == round_number)
    return layout.sums(layout.plain_slots(np.array(records)) + noise)[0]


def opened_sums(fleet):
    return objective_of(fleet.federation.schema, fleet.vehicles[0].models.model).sums


async def test_rounds_open_exactly_the_pooled_sums_plus_noise(
    founding, either_broker, tmp_path, drafts
):
    federation = founding.federation
    async with running_fleet(founding, either_broker, tmp_path) as fleet:
        expected = 0
        for number in (0, 1):
            await fleet.upload(number)
            await fleet.open_round(number)
            expected = federation.forgetting * expected + plain_sums(
                federation, drafts, number, range(10)
            )
            assert np.array_equal(opened_sums(fleet), expected)
        assert {shell.core.status()["model_round"] for shell in fleet.stage.shells.values()} == {1}
        assert sum(shell.core.dropped.total() for shell in fleet.stage.shells.values()) == 0


async def test_the_replays_plain_integers_are_the_sums_that_a_round_opens(
    founding, broker, tmp_path, drafts
):
    federation = founding.federation
    schema, layout, replayed = federation.schema, federation.layout, []
    learner = Private(federation.schedule, cars=10, seed=0)
    for visit, car, made, _, record in join_visits(TOWN, schema):
        if federation.schedule.period(visit.ended_at) == 0:
            rows = (record[schema.columns[party]] for party in ("vehicle", made.kind))
            identifier = visit_identifier(str(visit.site), made.started_at, made.amount)
            replayed.append(Joined(car, made.kind, identifier, *rows))
            locks = possible_identifiers(str(visit.site), visit.started_at, visit.amount)
            learner.add(visit.ended_at, locks, replayed[-1])
    async with running_fleet(founding, broker, tmp_path) as fleet:
        await fleet.upload(0)
        await fleet.open_round(0)
        noise = sum(each.slots - layout.plain_slots(each.rows) for each in drafts)
        assert np.array_equal(
            layout.sums(learner.slots_of(replayed) + noise)[0], opened_sums(fleet)
        )


def make_lie(core):
    """It signs properly, and everything that it says of a round is wrong."""

    def twist(message):
        match message:
            case Shares():
                return replace(
                    message, pieces={n: share[::-1] for n, share in message.pieces.items()}
                )
            case SyncReply(model=bytes(model)):
                return replace(message, model=model[:-1] + bytes([model[-1] ^ 1]))
            case QueryReply(answers=answers):
                return replace(
                    message, answers=dict(zip(answers, reversed(answers.values()), strict=True))
                )
        return message

    honest = core.context.send
    core.context.send = lambda message: honest(twist(message))


@pytest.mark.parametrize("fault", ["down", "lying"])
@pytest.mark.parametrize("member", [0, 3], ids=["a relay", "not a relay"])
async def test_a_round_completes_with_one_member_faulty_and_half_the_cars_gone(
    founding, broker, tmp_path, drafts, fault, member
):
    federation = founding.federation
    async with running_fleet(founding, broker, tmp_path) as fleet:
        await fleet.stage.stop(*list(federation.vehicles)[5:])
        if fault == "down":
            await fleet.stage.stop(federation.committee.members[member])
        else:
            make_lie(fleet.cloudlets[member])
        await fleet.upload(0)
        await fleet.open_round(0)
        model = fleet.vehicles[0].models.model
        assert model.cohort_size == 5
        assert np.array_equal(opened_sums(fleet), plain_sums(federation, drafts, 0, range(5)))
        assert fleet.vehicles[0].models.theta == pytest.approx(
            objective_of(federation.schema, model).newton_step()
        )


async def test_too_few_cars_open_nothing_and_their_visits_count_in_the_next_round(
    founding, broker, tmp_path
):
    federation = founding.federation
    async with running_fleet(founding, broker, tmp_path) as fleet:
        stage, first = fleet.stage, fleet.vehicles[0]
        await stage.stop(*list(federation.vehicles)[4:])
        await fleet.upload(0)
        fleet.jump_to(federation.schedule.settles_at(0))
        await stage.run_until("the record", lambda: first.learner.rounds["0"].in_cohort is False)
        for _ in range(5):
            await stage.tick()
        assert [cloudlet.status()["cohorts"] for cloudlet in fleet.cloudlets] == [{"0": 4}] * 4
        assert (first.models.model, first.learner.spent().epsilon_all_visits) == (None, 0)

        fleet.vehicles[4] = stage.start(
            "vehicle-05", partial(VehicleCore, car=TOWN.cars[4], demands=PrivacyDemands())
        )
        await stage.connect()
        await fleet.upload(1)
        await fleet.open_round(1)
        made = sum(visit.car == 0 and visit.ended_at < TOWN.learn_until for visit in TOWN.visits)
        assert first.learner.spent().visits_used == made > first.learner.rounds["0"].visits


async def test_members_restarted_in_the_middle_of_a_round_finish_it(
    founding, broker, tmp_path, drafts
):
    federation = founding.federation
    async with running_fleet(founding, broker, tmp_path) as fleet:
        stage = fleet.stage
        fleet.jump_to(federation.schedule.opens_at(0))
        await stage.tick()
        await stage.stop("cloudlet-3", *founding.sites)
        for station, site in founding.sites.items():
            stage.start(station, partial(StationCore, site=site, demands=PrivacyDemands()))
        await stage.connect()
        await fleet.upload(0)
        # The member that saw none of the uploads now has to stand in for one that did.
        await stage.stop("cloudlet-1", "cloudlet-2", "cloudlet-4")
        for member in ("cloudlet-2", "cloudlet-3", "cloudlet-4"):
            stage.start_cloudlet(member)
        await stage.connect()
        await fleet.open_round(0)
        assert np.array_equal(opened_sums(fleet), plain_sums(federation, drafts, 0, range(10)))


@pytest.mark.parametrize(("cloudlets", "solver"), [(1, "gradient"), (5, "newton")])
async def test_other_committees_and_the_gradient_solver(broker, tmp_path, cloudlets, solver):
    founding = small_founding(cloudlets=cloudlets, solver=solver)
    schema = founding.federation.schema
    async with running_fleet(founding, broker, tmp_path) as fleet:
        await fleet.upload(0)
        await fleet.open_round(0)
    objective = objective_of(schema, fleet.vehicles[0].models.model)
    expected = (
        objective.gradient_step(schema.reference)
        if solver == "gradient"
        else objective.newton_step()
    )
    assert fleet.vehicles[0].models.theta == pytest.approx(expected)
    committee = founding.federation.committee
    holders = [each for each in founding.identities.values() if committee.secrets_of(each)]
    assert len(holders) == min(cloudlets, 4)


async def test_after_a_new_deal_the_next_round_opens_under_the_new_key(broker, tmp_path):
    founding = small_founding(cloudlets=5)
    async with running_fleet(founding, broker, tmp_path) as fleet:
        await fleet.upload(0)
        dealer = Ledger(founding)
        dealer.deal("cloudlet-2", "cloudlet-3", "cloudlet-4", "cloudlet-5")
        fleet.cloudlets[2].pool.add(*dealer.chain.head.block.transactions)
        await fleet.stage.run_until(
            "the deal", lambda: fleet.vehicles[0].learner.spent().visits_used == 0
        )
        await fleet.stage.stop("cloudlet-1")
        await fleet.upload(1)
        await fleet.open_round(1)
        # The first round's visits were never opened, and count now.
        made = sum(
            each.car is not None and each.ended_at < TOWN.learn_until for each in TOWN.visits
        )
        assert sum(car.learner.rounds["1"].visits for car in fleet.vehicles) == made
        assert fleet.vehicles[0].models.model.visits == pytest.approx(made, abs=100)
