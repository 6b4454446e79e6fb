import json
from contextlib import suppress
from datetime import UTC, datetime, time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from common.errors import InputError
from common.ocpi.locations import describe, supply_of
from common.ocpi.objects import Connector, Location, Session, Tariff, load
from common.ocpi.sessions import charge_of
from common.ocpi.tariffs import Supply, tariff_in_force, terms_of
from common.site import Bank, Opening, Product, Site
from tests.common.ocpi.documents import connector, element, evse, location, session, stamp, tariff

SITE = Site("Depot", 56.46, -2.97, (Bank(1, (Product("type2", 0.3, 7.0),)),))
# 13:00 in London.
NOW = datetime(2026, 7, 6, 12, tzinfo=UTC)
SLOW = connector("IEC_62196_T2", 10, ["slow"])


def loaded(document, kind):
    return load(json.dumps(document).encode(), kind)


def described(document, *tariffs, site=SITE):
    by_id = {each["id"]: loaded(each, Tariff) for each in tariffs}
    return describe(loaded(document, Location), by_id, NOW.timestamp(), site)


def test_like_evses_share_a_bank_and_those_that_cannot_be_used_are_left_out():
    found = described(
        location(
            SITE,
            evse("A", connector(), connector("CHADEMO", 40)),
            evse("b", connector("CHADEMO", 40), connector(kw=25), connector(), status="CHARGING"),
            evse("c", SLOW),
            *(evse(status, status=status) for status in ("OUTOFORDER", "REMOVED", "UNKNOWN")),
            evse("household", connector("DOMESTIC_G", 3)),
            evse("guests", parking_restrictions=["CUSTOMERS"]),
            evse("blue badge", parking_restrictions=["EV_ONLY", "DISABLED"]),
            name="Mill\x1b\nYard",
        ),
        tariff("rapid", element(ENERGY=0.5, vat=20)),
    )
    rapid = Bank(2, (Product("ccs2", 0.6, 50.0), Product("chademo", 0.6, 40.0)))
    assert found.site.banks == (rapid, Bank(1, (Product("type2", 0.3, 10.0),)))
    assert (found.points, found.occupied) == ({"a": 0, "b": 0, "c": 1}, {"b"})
    assert found.left_out == {"out of service": 3, "restricted": 2, "no known plug and power": 1}
    assert (found.site.name, found.unpriced, found.withheld) == ("Mill Yard", 1, None)


def test_each_connector_keeps_its_own_cost_though_a_site_has_one_fee():
    site = described(
        location(SITE, evse("a"), evse("b", SLOW)),
        tariff("rapid", element(ENERGY=0.5, FLAT=3, TIME=1)),
        tariff("slow", element(ENERGY=0.2, FLAT=1, TIME=2, PARKING_TIME=9)),
    ).site
    assert (site.visit_fee, site.service_per_hour) == (1, 1)
    assert [bank.products[0].price for bank in site.banks] == [0.6, 0.3]


def test_hours_and_tariffs_go_by_the_locations_own_time():
    hours = {"regular_hours": [{"weekday": 1, "period_begin": "13:00", "period_end": "24:00"}]}
    peak = element(ENERGY=0.9, start_time="13:00", end_time="02:00", day_of_week=["MONDAY"])
    document = location(SITE, evse("a"), opening_times=hours)
    site = described(document, tariff("rapid", peak, element(ENERGY=0.4))).site
    assert site.hours == (Opening(("mon",), time(13), time()),)
    assert (site.is_open(NOW.timestamp()), site.banks[0].products[0].price) == (True, 0.9)


def test_a_site_is_withheld_with_its_reason_unless_its_owner_names_who_may_use_it():
    hidden = location(SITE, evse("a"), publish=False)
    assert described(hidden).withheld == "not to be published"
    depot = described(hidden, site=replace(SITE, access="acme"))
    assert (depot.withheld, depot.site.access) == (None, "acme")
    assert described(location(SITE, evses=None)).withheld == "no EVSE in service"
    assert described(location(SITE, evse("a"), opening_times={})).withheld == "closed"
    with pytest.raises(InputError, match="IANA"):
        described(location(SITE, evse("a"), time_zone="../CET"))


def test_beyond_sixteen_kinds_of_evse_the_commonest_are_kept():
    kinds = [evse(f"{kw:02}", connector(kw=kw)) for kw in range(1, 21)]
    found = described(location(SITE, *kinds, evse("twin", connector(kw=20))))
    assert (len(found.site.banks), found.site.banks[-1].ports) == (16, 2)
    assert found.left_out == {"too many kinds": 4}


@pytest.mark.parametrize(
    ("power_type", "volts", "kw"),
    [("AC_3_PHASE", 230, 22.1), ("AC_3_PHASE", 400, 22.2), ("AC_1_PHASE", 230, 7.4)],
)
def test_power_follows_from_either_way_of_giving_the_voltage(power_type, volts, kw):
    given_ = connector(kw=0, power_type=power_type, max_voltage=volts, max_amperage=32)
    assert supply_of(loaded(given_, Connector)).power_kw == kw


def test_the_regular_tariff_in_force_is_chosen_and_its_bounds_hold():
    flat, supply = element(ENERGY=0.5), Supply(50, 125)
    tariffs = [
        loaded(each, Tariff)
        for each in (
            tariff("green", flat, type="PROFILE_GREEN", min_price={"excl_vat": 12}),
            tariff("next", flat, type="REGULAR", start_date_time="2026-07-07T00:00:00"),
            tariff("any", flat, max_price={"excl_vat": 5, "incl_vat": 6}),
        )
    ]
    chosen = (tariff_in_force(tariffs, NOW.timestamp() + days * 86_400).id for days in (0, 1))
    assert list(chosen) == ["any", "next"]
    assert [terms_of(each, supply, NOW) for each in tariffs[::2]] == [(0.5, 2, 0), (0.3, 0, 0)]


def test_a_price_until_23_59_does_not_make_the_last_minute_free():
    daily = loaded(tariff("t", element(ENERGY=0.5, start_time="00:00", end_time="23:59")), Tariff)
    assert terms_of(daily, Supply(50, 125), NOW.replace(hour=23, minute=59)).per_kwh == 0.5


def test_a_charge_leaves_out_the_parking_before_and_after_it():
    periods = [
        {"start_date_time": stamp(1e9 + after_s), "dimensions": [{"type": kind, "volume": 1}]}
        for after_s, kind in ((0, "PARKING_TIME"), (7000, "ENERGY"), (9000, "PARKING_TIME"))
    ]
    stay = session("s", "a", 1e9, 1e9 + 30_000, charging_periods=periods)
    charge = charge_of(loaded(stay, Session))
    assert (charge.started_at - 1e9, charge.ended_at - 1e9) == (7000, 9000)


TIERS = st.fixed_dictionaries(
    {"ENERGY": st.integers(0, 9)},
    optional={
        **dict.fromkeys(("min_kwh", "max_kwh"), st.integers(1, 25)),
        **dict.fromkeys(
            ("min_duration", "max_duration"), st.integers(1, 25).map(lambda n: n * 360)
        ),
    },
)


@given(st.lists(TIERS, min_size=1, max_size=4))
def test_tiers_cost_what_they_would_billed_one_kwh_at_a_time(tiers):
    def applies(tier, kwh):
        return all(
            tier.get(f"min_{name}", 0) <= value < tier.get(f"max_{name}", 1e9)
            for name, value in (("kwh", kwh), ("duration", kwh * 360))
        )

    bill = sum(next((t["ENERGY"] for t in tiers if applies(t, kwh)), 0) for kwh in range(20))
    tiered = loaded(tariff("t", *(element(**tier) for tier in tiers)), Tariff)
    assert terms_of(tiered, Supply(10, 45), NOW).per_kwh * 20 == pytest.approx(bill)


def spoilt(document, path, value):
    if not (path and isinstance(document, dict | list) and document):
        return value
    keys = list(document) if isinstance(document, dict) else range(len(document))
    key, copy = keys[path[0] % len(keys)], document.copy()
    copy[key] = spoilt(document[key], path[1:], value)
    return copy


ODD = [None, "", "nan", -1, 0, 1e308, 1e6, [], {}, "0001-01-01T00:00:00+14:00", "\ud800", "24:00"]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=5))
def test_an_odd_value_anywhere_gives_a_valid_result_or_an_input_error(path):
    priced = tariff("rapid", element(ENERGY=0.5, vat=20, max_kwh=5), end_date_time=stamp(2e9))
    place = location(SITE, evse("a"))
    for value in ODD:
        for documents in (
            (spoilt(place, path, value), priced),
            (place, spoilt(priced, path, value)),
        ):
            with suppress(InputError):
                tariffs = {"rapid": loaded(documents[1], Tariff)}
                found = describe(loaded(documents[0], Location), tariffs, NOW.timestamp(), SITE)
                assert sum(bank.ports for bank in found.site.banks) == 1
        with suppress(InputError):
            charge = charge_of(loaded(spoilt(session("s", "a", 1e9, 2e9), path, value), Session))
            assert charge is None or 0 < charge.started_at <= charge.ended_at
