import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config import Car, Tank
from agent.inputs.car.fixes import Fix
from agent.inputs.car.observer import Observer
from agent.inputs.events import BatterySamples, Reading, VisitMade
from common.site import Bank, Product, Site

ORIGIN = 1.8e9
KM_PER_DEGREE = 111.195
ELECTRIC = Car(battery_kwh=60, plugs={"ccs2": 100, "type2": 11})
HYBRID = Car(battery_kwh=12, plugs={"type2": 7}, tank=Tank(40, 0.06, ("e10",)))


class Trip:
    """Signals once a second, at 400 V."""

    def __init__(self, car=ELECTRIC, has_speed=True):
        self.observer, self.has_speed = Observer(car), has_speed
        self.at, self.km, self.origin, self.events = 0, 0.0, ORIGIN, []

    def go(self, seconds, kmh=0, kw=0, bus=True, gps=True, **more):
        for _ in range(seconds):
            self.at, self.km = self.at + 1, self.km + kmh / 3600
            signals = {"speed_kmh": kmh} if self.has_speed else {}
            signals |= {"charge_level": 0.4, "voltage_v": 400} | more | {"current_a": kw * 2.5}
            for quantity, value in signals.items() if bus else ():
                self.observer.note(quantity, value, self.at)
            if gps:
                self.observer.note_fix(Fix(self.km / KM_PER_DEGREE, 0, kmh, None), self.at)
            self.events += self.observer.events(self.at, self.origin)
        return self

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def has_reading(self):
        self.events += self.observer.events(self.at + 2, self.origin)
        return isinstance(self.events[-1], Reading) and self.observer._read_at > self.at


@pytest.mark.parametrize("has_speed", [True, False])
def test_a_charge_after_a_queue_and_through_a_pause_is_one_visit(has_speed):
    trip = Trip(has_speed=has_speed).go(600, kmh=36, kw=-10).go(10, kmh=20, kw=30)
    trip.go(200).go(10, kmh=8).go(90).go(600, kw=48).go(60).go(300, kw=24)
    (visit,) = trip.go(30).go(3, kmh=20, kw=-20).go(60, kmh=40, kw=15).of(VisitMade)
    times = [at - ORIGIN for at in (visit.arrived_at, visit.started_at, visit.ended_at)]
    assert times == [611, 911, 1871]
    assert (visit.amount, visit.peak_kw, visit.speed_kmh) == pytest.approx((10, 48, 36), rel=0.02)
    assert visit.latitude * KM_PER_DEGREE == pytest.approx(6.078, abs=0.001)


@pytest.mark.parametrize(("has_speed", "wander_km"), [(True, 0.3), (False, 0.1)])
def test_a_wandering_receiver_does_not_move_a_car_that_stands(has_speed, wander_km):
    trip = Trip(has_speed=has_speed).go(60, kmh=30).go(5)
    for turn in range(6):
        trip.km += wander_km * (-1) ** turn
        trip.go(60, kw=1.2)
    (visit,) = trip.go(130).of(VisitMade)
    assert visit.amount == pytest.approx(0.12)
    for turn in range(6):
        trip.km += 0.1 * (-1) ** turn
        trip.go(60, bus=False)
    assert trip.has_reading()
    trip.km += 0.3
    assert not trip.go(5, bus=False).has_reading()


@pytest.mark.parametrize(
    ("before", "wait_s"),
    [
        # Lights just short of the site, then a queue that moves up.
        (lambda: Trip().go(9, kmh=30).go(20).go(13, kmh=36).go(300).go(12, kmh=9).go(5), 317),
        # A timer.
        (lambda: Trip().go(9, kmh=30).go(5).go(7300, bus=False, gps=False).go(5), 0),
        # A charge that was skipped.
        (lambda: Trip().go(300, kw=40).go(200), 200),
    ],
)
def test_the_wait_is_the_time_in_the_queue(before, wait_s):
    (visit,) = before().go(90, kw=40).go(130).of(VisitMade)
    assert visit.started_at - visit.arrived_at == wait_s


def test_a_top_up_is_no_second_visit_and_pulling_the_plug_ends_a_charge_at_once():
    trip = Trip().go(5, plugged=1).go(300, kw=7, plugged=1).go(200, plugged=1)
    trip.go(300, kw=1, plugged=1).go(5, plugged=0).go(5, plugged=1).go(90, kw=7, plugged=1)
    assert len(trip.go(1, plugged=0).of(VisitMade)) == 2
    assert trip.observer.skipped == {"it had not been unplugged": 1}


def test_a_charge_that_has_just_ended_is_reported_as_the_agent_stops():
    trip = Trip().go(5).go(90, kw=40).go(10)
    last = {type(each) for each in trip.observer.events(trip.at, ORIGIN, is_last=True)}
    assert (trip.of(VisitMade), last - {Reading}) == ([], {VisitMade, BatterySamples})


def test_a_long_descent_or_a_hybrids_engine_is_no_charge():
    assert Trip().go(10).go(900, kmh=50, kw=20).go(300).of(VisitMade) == []
    engine = Trip(HYBRID).go(10, plugged=0).go(900, kw=8, plugged=0).go(300, plugged=0)
    assert engine.of(VisitMade) == []


def test_a_charge_is_reported_though_the_car_then_sleeps_and_the_clock_is_set_meanwhile():
    trip = Trip().go(5).go(300, kw=12)
    trip.origin += 5000
    (visit,) = trip.go(300, kw=12).go(1).go(200, bus=False).of(VisitMade)
    assert (visit.started_at - ORIGIN, visit.ended_at - visit.started_at) == (5006, 600)


@pytest.mark.parametrize(
    ("trip", "reason"),
    [
        (lambda: Trip(HYBRID).go(5).go(90, kw=6), "it may have been the engine"),
        (lambda: Trip().go(600, kw=40), "its start was not seen"),
        (lambda: Trip().go(5).go(600, kw=40).go(200, bus=False), "its end was not seen"),
        (lambda: Trip().go(5).go(99, kw=9).go(50, bus=False).go(99, kw=9), "the bus fell silent"),
    ],
)
def test_a_charge_that_was_not_seen_whole_is_skipped(trip, reason):
    ended = trip().go(200)
    assert (ended.of(VisitMade), ended.observer.skipped) == ([], {reason: 1})


def test_a_charge_reached_with_no_fix_is_put_nowhere():
    trip = Trip().go(10).go(300, kmh=30, gps=False).go(5, gps=False).go(600, kw=9, gps=False)
    assert trip.go(5, gps=False).go(60, kmh=30, gps=False).go(5).observer.skipped == {
        "no position": 1
    }


@pytest.mark.parametrize("is_switched_off", [True, False])
def test_a_refuel(is_switched_off):
    trip = Trip(HYBRID).go(60, kmh=40, fuel_level=0.1).go(20, fuel_level=0.2)
    for second in range(60):
        trip.go(1, bus=not is_switched_off, fuel_level=0.2 + (second + 1) / 80)
    (visit,) = trip.go(20, fuel_level=0.95).go(5, kmh=20, fuel_level=0.8).of(VisitMade)
    assert (visit.kind, visit.arrived_at - ORIGIN, visit.started_at - ORIGIN) == ("fuel", 61, 80)
    assert (visit.amount, visit.ended_at - ORIGIN) == pytest.approx((30, 140), abs=1)


def test_sloshing_and_a_slope_are_no_refuel():
    trip = Trip(HYBRID).go(9, kmh=40, fuel_level=0.3).go(9, kmh=40, fuel_level=0.6)
    assert trip.go(9, fuel_level=0.45).go(200, fuel_level=0.5).of(VisitMade) == []


@pytest.mark.parametrize(
    ("seconds", "kmh", "lost", "is_usable"),
    [
        (20, 50, "gps", True),
        (40, 50, "gps", False),
        (800, 0, "gps", True),
        (1000, 0, "gps", False),
        (100, 50, "bus", True),
        (140, 50, "bus", False),
        (7200, 0, "bus", True),
    ],
)
def test_a_value_lasts_while_the_car_stands_and_soon_goes_stale_as_it_moves(
    seconds, kmh, lost, is_usable
):
    assert Trip().go(5, kmh).go(seconds, kmh, **{lost: False}).has_reading() == is_usable


def test_a_hybrid_has_no_reading_without_its_fuel_level():
    assert Trip(HYBRID).go(9).of(Reading) == []


LEGS = st.tuples(
    st.integers(1, 200),
    st.sampled_from([0, 0, 30]),
    st.floats(-90, 90),
    st.booleans(),
    st.booleans(),
)


@settings(max_examples=40)
@given(st.lists(LEGS, max_size=8))
def test_any_trip_gives_rising_samples_and_visits_that_neither_overlap_nor_invent_energy(legs):
    trip = Trip()
    for leg in legs:
        trip.go(*leg)
    visits = trip.go(200, bus=False).of(VisitMade)
    times = [at for samples in trip.of(BatterySamples) for at in samples.time_s]
    edges = [at for each in visits for at in (each.arrived_at, each.started_at, each.ended_at)]
    assert (times, edges) == (sorted(set(times)), sorted(edges))
    assert bool(times) == any(bus for _, _, _, bus, _ in legs)
    assert sum(each.amount for each in visits) <= 90 * sum(leg[0] for leg in legs) / 3600


def test_samples_keep_the_charge_that_passed_and_come_in_few_batches():
    trip = Trip()
    for _ in range(600):
        trip.go(1, kmh=50, kw=-60).go(1, kmh=50, kw=20)
    batches = trip.go(60, bus=False).of(BatterySamples)
    assert {current for each in batches for current in each.current_a} == {-50}
    assert (len(batches), sum(len(each.time_s) for each in batches)) == (11, 120)


@pytest.mark.parametrize(
    ("peak_kw", "used"), [(10.5, (22, 11)), (20, (50, 100)), (80, (150, 100)), (140, None)]
)
def test_the_connector_follows_from_the_power(peak_kw, used):
    plugs = [("type2", 22), ("chademo", 25), ("ccs2", 50), ("ccs2", 150)]
    site = Site("Yard", 0, 0, tuple(Bank(1, (Product(name, 0.3, kw),)) for name, kw in plugs))
    assert ELECTRIC.connector_for(site, peak_kw) == used
