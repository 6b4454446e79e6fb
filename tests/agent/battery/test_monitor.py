"""A car that watches its battery."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from agent.battery import history, recorder
from agent.inputs.events import AskHealth, BatterySamples, Reading
from common.errors import InputError
from common.schedule import DAY_S
from firmware_sim.battery.packs import BATTERY, AgeingPack
from tests.support.federation import TOWN, Bench


@pytest.fixture
def car(founding):
    return Bench(founding, "vehicle-01", battery=BATTERY)


def live(car, days, change=lambda samples: samples):
    for samples in (pack := AgeingPack(1)).days_before(car.now, days):
        car.handle(change(samples))
    return pack


def test_health_and_life_follow_the_pack_and_outlast_a_restart(car):
    pack = live(car, 150)
    report = car.handle(AskHealth())
    assert report.soh == pytest.approx(pack.cell.health, abs=0.03)
    assert report.measured_soh == pytest.approx(pack.cell.health, abs=0.03)
    assert report.history[20][2] > report.history[-1][2] + 0.03
    assert report.cycles == pytest.approx(150 * 0.65 * 0.93, rel=0.1)
    km_per_cycle = TOWN.cars[0].battery_kwh / TOWN.cars[0].kwh_per_km
    assert report.rul_km.median == pytest.approx(report.rul_cycles.median * km_per_cycle)
    days = report.rul_cycles.high * 150 / report.cycles
    assert report.rul_months.high == pytest.approx(days / 30.44, rel=0.02)
    car.restart()
    assert car.handle(AskHealth()) == report


def test_a_higher_end_of_life_comes_sooner(founding, car):
    fussy = Bench(founding, "vehicle-01", battery=replace(BATTERY, end_of_life=0.86))
    for each in (car, fussy):
        live(each, 120)
    assert fussy.handle(AskHealth()).rul_cycles.median < car.handle(AskHealth()).rul_cycles.median


def test_a_charge_sent_late_and_through_a_power_cut_reads_as_one_sent_whole(founding, car):
    whole = Bench(founding, "vehicle-01", battery=BATTERY)
    _, charge = AgeingPack(1).days_before(car.now + DAY_S, 1)
    for start in range(0, len(charge.time_s), 3):
        columns = [each[start : start + 3] for each in charge.columns]
        car.now = columns[0][-1] + 900
        car.handle(BatterySamples(**dict(zip(charge.__struct_fields__, columns, strict=True))))
        car.restart() if start == 12 else car.tick()
    whole.now = car.now
    whole.handle(charge)
    assert car.handle(AskHealth()).training.windows == 0
    for each in (car, whole):
        each.tick(370)
    (ours,), (theirs,) = (each.core.battery.history.trend.alone for each in (car, whole))
    assert ours == theirs


def test_samples_sent_again_make_no_new_windows_whatever_the_clock_does(car):
    past = list(AgeingPack(1).days_before(car.now, 5))

    def windows_after_sending():
        for samples in past:
            car.handle(samples)
        return car.handle(AskHealth()).training.windows

    windows, now = windows_after_sending(), car.now
    assert windows_after_sending() == windows > 10
    car.now += 400 * DAY_S
    car.handle(AgeingPack(1).plugged_in_until(car.now))
    car.now = now
    car.restart()
    assert windows_after_sending() == windows

    car.now = now - 30 * DAY_S
    car.handle(AgeingPack(1).plugged_in_until(car.now))
    car.now = now
    assert windows_after_sending() == windows

    car.now += 2 * DAY_S
    live(car, 1)
    assert car.handle(AskHealth()).training.windows > windows


def test_no_moment_is_lost_or_taken_twice_in_a_backlog_or_across_a_step_of_the_clock(
    car, monkeypatch
):
    monkeypatch.setattr(recorder, "KEPT_SPANS", 12)
    past, now = list(AgeingPack(1).days_before(car.now, 5)), car.now
    car.now += 400 * DAY_S
    car.handle(
        BatterySamples(time_s=(now - 6 * DAY_S, car.now), current_a=(0, 0), voltage_v=(350, 350))
    )
    car.now = now
    for samples in past[::-1]:
        assert car.handle(samples) == {"taken": len(samples.time_s)}
    for day in range(10, 40):
        car.handle(AgeingPack(1).plugged_in_until(now - day * DAY_S))
    assert [car.handle(samples)["taken"] for samples in past] == [0] * 10
    car.handle(AgeingPack(1).plugged_in_until(now))
    assert car.handle(AskHealth()).training.windows >= 16
    assert car.core.battery.history.use.days < 1


def test_a_pack_unlike_the_training_data_gets_no_number(car):
    live(car, 8, lambda samples: replace(samples, voltage_v=(320.0,) * len(samples.time_s)))
    report = car.handle(AskHealth())
    assert (report.state, report.soh, report.rul_km, report.history) == (
        "out of range",
        None,
        None,
        [],
    )


def test_range_rests_on_the_lowest_health_that_is_known(car, monkeypatch):
    def health_in_ranking(**bms):
        car.handle(
            Reading(latitude=56.47, longitude=-2.98, charge_level=0.5, fuel_level=0.5, **bms)
        )
        car.core.adviser.recommend()
        return seen.pop()

    seen = []
    monkeypatch.setattr(
        "agent.vehicle.ranking.Ranker.rank",
        lambda ranker, **_: seen.append(ranker.reading.battery_health),
    )
    assert car.handle(AskHealth()).state == "too few charges"
    assert health_in_ranking() is None
    live(car, 8, lambda samples: replace(samples, charge_level=None))
    soh = car.handle(AskHealth()).soh
    assert health_in_ranking() == health_in_ranking(battery_health=1.1) == soh
    assert health_in_ranking(battery_health=0.6) == 0.6


def test_what_it_stores_is_bounded(car, monkeypatch):
    monkeypatch.setattr(history, "MAX_ESTIMATES", 16)
    monkeypatch.setattr(recorder, "MAX_SAMPLES", 500)
    live(car, 30)
    times = car.core.battery.history.times
    assert len(times) <= 16
    assert times[0] < car.now - 29 * DAY_S
    car.handle(AskHealth())
    assert len(car.core.battery._recorder._batches) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"current_a": [1]}, "as many values"), ({"time_s": [5, 5]}, "has to rise")],
)
def test_bad_samples_are_refused_by_cause(change, cause):
    event = {"time_s": [1, 2], "current_a": [1, 1], "voltage_v": [350, 350]} | change
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(event, BatterySamples)


def test_future_samples_and_a_car_with_no_battery_are_refused(founding, car):
    with pytest.raises(InputError, match="in the future"):
        car.handle(AgeingPack(1).plugged_in_until(car.now + 3600))
    with pytest.raises(InputError, match=r"no \[battery] section"):
        Bench(founding, "vehicle-01").handle(AskHealth())
    assert np.size(car.core.battery.history.times) == 0
