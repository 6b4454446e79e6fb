import math
from datetime import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.config import Car, Tank
from agent.inputs.events import Reading, VisitMade
from agent.vehicle.history import CarHistory
from agent.vehicle.ranking import Ranker
from common.claims import Claim, StationClaim
from common.messages import BankOffer, Offer, Score
from common.model.schema import station_schema
from common.site import DAYS, Bank, Opening, Product, Site
from common.state import State
from common.wire import Signed
from tests.support.federation import NOON

SCHEMA = station_schema()
KM_PER_DEGREE = 111.195
ELECTRIC = Car(50.0, {"ccs2": 100.0, "type2": 7.0}, kwh_per_km=0.2)
HYBRID = replace(ELECTRIC, tank=Tank(40.0, 0.05, ("e10",)))
CCS = Product("ccs2", 0.3, 50.0)


def offer(name, km=1.0, products=(CCS,), waits=b"", slower=0.0, model_round=-1, **terms):
    site = Site(name, km / KM_PER_DEGREE, 0.0, (Bank(1, products),), **terms)
    values = [{"constant": 1, "nameplate_kw": product.power_kw} for product in products]
    reference = tuple(Score(*SCHEMA.score(site.kind, each, SCHEMA.reference)) for each in values)
    scores = tuple(Score(score.log_pace + slower, 0.0) for score in reference)
    message = Offer("zone-1", site, model_round, NOON, (BankOffer(waits, scores, reference),))
    return Signed(message, name, NOON - 30, "", b"")


def rank(*offers, car=ELECTRIC, model_round=-1, claimed=None, past=(), **state):
    reading = Reading(latitude=0, longitude=0, **{"charge_level": 0.34, "fuel_level": 0.5} | state)
    history = CarHistory(car, SCHEMA, State())
    for visit in past:
        history.add(visit, "a")
    ranker = Ranker(
        car, reading, history, SCHEMA, SCHEMA.reference, model_round, NOON, offers, claimed
    )
    return ranker.rank(live=True)


def names(ranked):
    return [entry.station for entry in ranked.ranked]


def test_the_cost_is_what_a_driver_would_work_out():
    (entry,) = rank(offer("a", 5, waits=bytes([6] * 31), visit_fee=1, parking_per_hour=2)).ranked
    # 23 kWh to 80 %, so 25 at the meter: half an hour at 50 kW. 6.5 km of road at 25 km/h.
    assert (entry.amount, entry.drive_min, entry.wait_min, entry.service_min) == pytest.approx(
        (25, 15.6, 6, 30), rel=1e-4
    )
    assert entry.total_cost == pytest.approx(25 * 0.3 + 1 + 2 * 36 / 60 + 15 * 51.6 / 60, rel=1e-4)
    assert (entry.age_s, entry.repeat_cost) == (30, 0)


def test_what_the_car_cannot_use_is_left_out_with_a_reason():
    ranked = rank(
        offer("fine"),
        offer("plug", products=(Product("chademo", 0.1, 50.0),)),
        offer("pump", products=(Product("e10", 1.0),)),
        offer("depot", access="council"),
        offer("shuts on the way", 5, hours=(Opening(DAYS, time(6), time(12, 10)),)),
        offer(
            "shuts in the queue",
            waits=bytes([20] * 31),
            hours=(Opening(DAYS, time(6), time(12, 10)),),
        ),
        offer("night only", hours=(Opening(DAYS, time(22), time(6)),)),
        offer("far", 70),
        offer("marginal", 62),
    )
    assert names(ranked) == ["fine"]
    assert ranked.excluded == {
        "no matching plug or fuel": 2,
        "no access": 1,
        "closed": 3,
        "out of range": 1,
        "beyond the reserve": 1,
    }
    assert names(
        rank(offer("depot", access="council"), car=replace(ELECTRIC, access=("Council",)))
    ) == ["depot"]


def test_hours_are_the_sites_own_and_can_pass_midnight():
    late = (Opening(("sun",), time(22), time(5)),)
    # Monday noon in UTC is 04:00 in Los Angeles.
    assert names(
        rank(offer("a", hours=late, timezone="America/Los_Angeles"), offer("b", hours=late))
    ) == ["a"]


def test_the_reserve_is_used_only_when_nothing_else_is_in_reach_and_health_shortens_range():
    assert [entry.uses_reserve for entry in rank(offer("marginal", 62)).ranked] == [True]
    assert rank(offer("marginal", 62), battery_health=0.9).excluded == {"out of range": 1}


def test_plug_and_power_come_from_the_same_connector_and_the_inlet_limits_them():
    mixed = (Product("chademo", 0.3, 150.0), Product("type2", 0.3, 22.0))
    (entry,) = rank(offer("a", products=mixed)).ranked
    assert (entry.product.name, entry.service_min) == ("type2", pytest.approx(25 / 7 * 60))


def test_a_hybrid_compares_chargers_and_pumps_by_the_kilometre():
    cheap, dear = (
        offer(name, products=(Product("e10", price),))
        for name, price in [("cheap", 1.3), ("dear", 4.0)]
    )
    ranked = rank(
        dear, offer("charger"), cheap, offer("diesel", products=(Product("b7", 0.1),)), car=HYBRID
    )
    assert names(ranked) == ["cheap", "charger", "dear"]
    assert [entry.range_gained_km for entry in ranked.ranked] == pytest.approx([400, 115, 400])
    assert [e.total_cost for e in ranked.ranked] == pytest.approx(
        [400 * e.cost_per_km for e in ranked.ranked]
    )
    assert rank(cheap, car=HYBRID, fuel_level=1.0).excluded == {"already full": 1}


def test_learned_scores_count_only_under_the_same_model():
    offers = offer("near but slow", 1, slower=0.7, model_round=3), offer("far", 3, model_round=3)
    assert names(rank(*offers, model_round=3)) == ["far", "near but slow"]
    assert names(rank(*offers, model_round=2)) == ["near but slow", "far"]


def test_no_model_makes_a_charge_faster_than_its_nameplate():
    assert rank(offer("a", slower=-2)).ranked[0].service_min == pytest.approx(30)


@pytest.mark.parametrize(
    ("due_in_s", "waits"), [(360, [0, 0, 0, 30, 28, 26]), (-60, [30, 28, 26, 24, 22])]
)
def test_a_car_does_not_queue_behind_its_own_claim_even_when_late(due_in_s, waits):
    claimed, ours = (
        offer("a", 2, waits=bytes(waits)),
        StationClaim("a", Claim(b"", 0, NOON + due_in_s, 30)),
    )
    assert rank(claimed).ranked[0].wait_min > 20
    assert rank(claimed, claimed=ours).ranked[0].wait_min == 0


def test_a_cars_habit_corrects_a_learned_model_by_what_the_station_does_not_explain():
    place = {"latitude": 0, "longitude": 0, "kind": "charger", "amount": 23, "connector_kw": 50}
    # Nine charges, each twice as long as the nameplate's half hour.
    past = [
        VisitMade(**place, arrived_at=at, started_at=at, ended_at=at + 3600)
        for at in range(0, 90_000, 10_000)
    ]

    def at_b(a_is_slower, model_round):
        offers = (
            offer("a", slower=a_is_slower, model_round=model_round),
            offer("b", model_round=model_round),
        )
        ranked = rank(*offers, model_round=model_round, past=past).ranked
        return next(entry.service_min for entry in ranked if entry.station == "b")

    assert at_b(0, model_round=0) == pytest.approx(30 * 2 ** (9 / 12))
    assert at_b(math.log(2), model_round=0) == at_b(0, model_round=-1) == pytest.approx(30)


@given(
    st.lists(
        st.tuples(st.floats(0, 90), st.floats(0, 2), st.binary(max_size=31), st.booleans()),
        max_size=8,
    ),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_every_station_is_accounted_for_and_the_parts_add_up_in_order(stations, charge, fuel):
    offers = [
        offer(str(n), km, (Product("e10", price) if is_pump else replace(CCS, price=price),), waits)
        for n, (km, price, waits, is_pump) in enumerate(stations)
    ]
    ranked = rank(*offers, car=HYBRID, charge_level=charge, fuel_level=fuel)
    totals = [entry.total_cost for entry in ranked.ranked]
    assert len(totals) + sum(ranked.excluded.values()) == len(offers)
    assert totals == sorted(totals)
    assert totals == pytest.approx(
        [entry.costs.total + entry.repeat_cost for entry in ranked.ranked]
    )
