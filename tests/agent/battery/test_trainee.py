"""When a car trains, what the gate lets through, and what it costs."""

import numpy as np
import pytest
from msgspec.structs import replace

from agent.audit.accountant import epsilon_after
from agent.config import PrivacyDemands
from agent.inputs.events import AskHealth, ClearAudit
from common.battery.health import shipped_health_model
from common.battery.published import bytes_of, floats_of
from common.battery.training_terms import DEFAULT_TERMS
from common.battery.windows import SMALL
from common.ledger.transactions import RollBack
from common.messages import BatteryModelReply, BatteryModelRequest, Upload
from common.schedule import DAY_S
from firmware_sim.battery.packs import BATTERY, AgeingPack
from tests.support.battery import honest_steps

PACK = AgeingPack(1)


def fetch(ledger, car):
    ledger.feed(car)
    car.tick()
    for request in car.take(BatteryModelRequest):
        car.receive(
            "cloudlet-1", BatteryModelReply(car.member, ledger.chain.annexes[request.digest])
        )


def a_car(ledger, terms=DEFAULT_TERMS, **options):
    ledger.start_battery(terms)
    car = ledger.bench("vehicle-01", battery=BATTERY, **options)
    for samples in AgeingPack(1).days_before(car.now, 8):
        car.handle(samples)
    car.handle(AskHealth())
    fetch(ledger, car)
    return car


def assignment_of(car):
    car.now += 700
    car.handle(PACK.plugged_in_until(car.now))
    return car.core.battery.assignment()


def train(car, spoil=lambda steps: steps):
    if (assignment := assignment_of(car)) is not None:
        car.core.battery.trainee.hand_in(assignment, spoil(honest_steps(assignment.job.terms)))
        car.tick()
    return assignment


def upload(ledger, car, number):
    """Returns it, and what was on disk a tick before it left."""
    ledger.open_round(number)
    ledger.feed(car)
    for _ in range(5):
        stored = list(car.stored)
        car.tick()
        if sent := car.take(Upload):
            return sent[0], stored
    raise AssertionError("it made no upload")


def test_it_trains_only_while_charging_and_only_once_for_a_model(ledger):
    car = a_car(ledger)
    assert car.core.battery.assignment() is None
    assert train(car) is not None
    car.restart()
    assert assignment_of(car) is None
    assert car.handle(AskHealth()).training.epsilon_spent == 0


def test_it_trains_on_a_charge_that_ended_since_its_last_look(ledger):
    car = a_car(ledger)
    held = car.handle(AskHealth()).training.windows
    car.now += 2 * DAY_S
    for samples in AgeingPack(2).days_before(car.now, 1):
        car.handle(samples)
    trained_on = len(assignment_of(car).windows)
    assert trained_on == car.handle(AskHealth()).training.windows > held


def test_the_budget_is_on_disk_first_and_no_restart_or_clock_jump_refills_it(ledger):
    car = a_car(ledger, demands=PrivacyDemands(battery_epsilon=epsilon_after(45)))
    for number, steps in ((0, 20), (1, 40), (2, None)):
        assert (train(car) is not None) == bool(steps)
        sent, stored_before_sending = upload(ledger, car, number)
        assert (sent.battery is not None) == bool(steps)
        car.stored = stored_before_sending
        car.restart()
        assert car.handle(AskHealth()).training.epsilon_spent == epsilon_after(steps or 40)
    for jump in (3650 * DAY_S, -7300 * DAY_S, 3650 * DAY_S):
        car.now += jump
        car.restart()
        assert assignment_of(car) is None

    car.now += 9 * DAY_S
    for samples in AgeingPack(2).days_before(car.now, 8):
        car.handle(samples)
    held = car.handle(AskHealth()).training.windows
    assert len(assignment_of(car).windows) < held - 16


def test_an_update_of_an_older_model_is_never_sent(ledger):
    car = a_car(ledger)
    train(car)
    ledger.learn_battery(0, shipped_health_model().weights * 1.001)
    fetch(ledger, car)
    assert upload(ledger, car, 1)[0].battery is None
    assert car.handle(AskHealth()).training.epsilon_spent == 0


def with_noise(change):
    def spoil(steps):
        noise = change(np.array([floats_of(step.noised) for step in steps]))
        return tuple(replace(s, noised=bytes_of(n)) for s, n in zip(steps, noise, strict=True))

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_noise(lambda noise: 0 * noise), "0.000 times"),
        (with_noise(lambda noise: 0.985 * noise), "times the promised"),
        (with_noise(lambda noise: noise * (np.arange(20) != 7)[:, None]), "has 0.97"),
        (with_noise(lambda noise: noise + 0.02), "not centred"),
        (with_noise(lambda noise: noise[[0, *range(19)]]), "repeats that of another step"),
        (with_noise(lambda noise: noise * np.nan), "not finite"),
        (lambda steps: steps[1:], "not those that were asked for"),
        (
            lambda _: honest_steps(DEFAULT_TERMS, np.full(SMALL.parameters, 0.006)),
            "moved the sum by 1.25",
        ),
    ],
)
def test_a_faulty_run_latches_the_gate_and_nothing_leaves(ledger, spoil, cause):
    train(car := a_car(ledger), spoil)
    car.tick()
    car.restart()
    assert cause in car.core.gate.failure
    assert assignment_of(car) is None
    ledger.open_round(0)
    ledger.feed(car)
    car.tick(5)
    assert car.take(Upload) == []
    car.handle(ClearAudit())
    assert not car.handle(AskHealth()).training.has_update
    assert assignment_of(car) is not None


def test_an_update_that_has_changed_on_disk_is_blocked_and_then_dropped(ledger):
    train(car := a_car(ledger))
    car.stored = [
        write._replace(value=write.value[:5000] + bytes(8) + write.value[5008:])
        if write.table == "battery_update"
        else write
        for write in car.stored
    ]
    car.restart()
    ledger.open_round(0)
    ledger.feed(car)
    car.tick(4)
    assert (car.take(Upload), car.core.gate.verdicts.failure.check) == ([], "bytes")
    car.handle(ClearAudit())
    car.tick(4)
    assert car.take(Upload)[0].battery is None


def test_too_little_noise_is_refused_without_latching(ledger):
    car = a_car(ledger, replace(DEFAULT_TERMS, noise_multiplier=1.0))
    assert train(car) is None
    assert "under 1.1" in car.handle(AskHealth()).training.refusal
    assert upload(ledger, car, 0)[0].battery is None


def test_only_a_model_on_the_ledger_is_used_and_a_rollback_needs_no_download(ledger):
    car, shipped = a_car(ledger), shipped_health_model()
    ledger.learn_battery(0, shipped.weights * 1.001)
    ledger.feed(car)
    car.receive(
        "cloudlet-1",
        BatteryModelReply(car.member, shipped.holding(shipped.weights * 2).published()),
    )
    assert car.core.dropped == {"forged": 1}
    assert np.array_equal(car.core.battery.models.model.weights, shipped.weights)
    fetch(ledger, car)
    car.restart()
    assert np.array_equal(car.core.battery.models.model.weights, shipped.weights * 1.001)
    ledger.add(RollBack(ledger.federation.progress.battery_models[-1]))
    ledger.feed(car)
    assert car.core.battery.models.is_latest
    assert np.array_equal(car.core.battery.models.model.weights, shipped.weights)
