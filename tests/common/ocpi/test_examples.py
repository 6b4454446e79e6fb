"""The specification's own examples, against the values that its text gives for them."""

import json
from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from common.ocpi.locations import describe, openings
from common.ocpi.objects import Cdr, EnergyMix, Evse, Hours, Location, Session, Tariff, load
from common.ocpi.sessions import Charge, billed_charge, charge_of
from common.ocpi.tariffs import Supply, tariff_in_force, terms_of
from common.site import DAYS, Bank, Opening, Product, Site

FALLBACK = Site("Depot", 0, 0, (Bank(1, (Product("type2", 0.3, 7.0),)),))
MONDAY_NOON = datetime(2019, 6, 3, 12, tzinfo=ZoneInfo("Europe/Berlin"))
# The typical charge takes two hours.
SLOW = Supply(10.0, 45.0)

# Per kWh, per visit and per hour, with VAT.
TARIFFS = {
    "tariff_1_simple_2hour": (0, 0, 2.2),
    "tariff_2_alt_text": (0, 0, 1.9988),
    "tariff_3_alt_url": (0.275, 0.6, 0),
    "tariff_4_complex": (0, 2.875, 2.4),
    "tariff_5_free_of_charge": (0, 0, 0),
    "tariff_6_025kwh_start_max_price": (0.275, 0.6, 0),
    "tariff_8_simple_025kwh": (0.275, 0, 0),
    "tariff_9_025kwh_start": (0.275, 0.6, 0),
    "tariff_10_025kwh_parking_start": (0.275, 0.6, 0),
    "tariff_11_not_possible_alt_text": (0, 0.5, 1.9988),
    "tariff_12_025kwh_min_price": (0.275, 0, 0),
    "tariff_13_simple_3hour_5parking": (0, 0, 3.3),
    "tariff_14_step_size": (0, 0, 1.2),
    "tariff_15_reservation_5_euro_per_hour": (0.275, 0.6, 0),
    "tariff_16_reservation_2_euro_fee_5_euro_per_hour": (0.275, 0.6, 0),
    "tariff_17_reservation_with_expire_fee": (0.275, 0.6, 0),
    "tariff_18_reservation_with_expire_time": (0.275, 0.6, 0),
    "tariff_put_example": (0, 0, 2.2),
    # Half an hour free, half an hour at 0.30 and an hour at 0.48.
    "tariffrestriction_example_max_duration": (0.315, 0, 0),
    "tariffrestriction_example_max_power": (0.24, 0, 0),
}
# Name, ports, kW, access, and why it is withheld.
HIDDEN = "not to be published"
LOCATIONS = {
    "": ("Gent Zuid", 2, 10.6, "public", None),
    "_parking_garage_opening_hours": ("P-Huset Leonard", 1, 22.1, "public", None),
    "_uc2_destination_charger": ("ihomer", 1, 10.6, "customers", None),
    "_uc3_destination_charger_not_published": ("ihomer", 1, 10.6, "customers", HIDDEN),
    "_uc4_limited_visibility": ("Water State", 1, 11.0, "public", HIDDEN),
    "_uc5_home_charge_point": ("Krautwigstraße 283A", 1, 1.8, "public", HIDDEN),
}


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def loaded(document, kind):
    return load(json.dumps(document).encode(), kind)


def check_tariffs(example):
    for name, expected in TARIFFS.items():
        terms = terms_of(loaded(example(name), Tariff), SLOW, MONDAY_NOON)
        assert terms == pytest.approx(expected), name
    complex_, steps, by_power, ending = (
        loaded(example(name), Tariff)
        for name in (
            "tariff_4_complex",
            "tariff_14_step_size",
            "tariffrestriction_example_max_power",
            "tariff_6_025kwh_start_max_price",
        )
    )
    assert terms_of(complex_, SLOW, MONDAY_NOON.replace(day=8)).per_hour == pytest.approx(1.5)
    assert terms_of(complex_, Supply(3.7, 16), MONDAY_NOON).per_hour == pytest.approx(1.2)
    assert terms_of(steps, SLOW, MONDAY_NOON.replace(hour=23)).per_hour == 2.4
    assert terms_of(by_power, Supply(48, 120), MONDAY_NOON).per_kwh == 0.6
    assert tariff_in_force([ending], at("2019-06-30T12:00")) == ending
    assert tariff_in_force([ending], at("2019-07-01T12:00")) is None


def described(document, tariffs=None):
    return describe(loaded(document, Location), tariffs or {}, MONDAY_NOON.timestamp(), FALLBACK)


def check_locations(example):
    for suffix, expected in LOCATIONS.items():
        found = described(example(f"location_example{suffix}"))
        (bank,) = found.site.banks
        power_kw, site = bank.products[0].power_kw, found.site
        assert (site.name, bank.ports, power_kw, site.access, found.withheld) == expected
    gent = described(example("location_example"))
    place = (gent.site.latitude, gent.site.longitude, gent.site.timezone)
    assert (place, gent.occupied) == ((51.047599, 3.729944, "Europe/Brussels"), {"3257"})
    garage = described(example("location_example_parking_garage_opening_hours")).site
    assert garage.hours == (Opening(DAYS, time(7), time(18)),)


def check_parts_of_locations(example):
    def hours(name, moment):
        document = example(f"location_{name}")
        return openings(loaded(document.get("opening_times", document), Hours), at(moment))

    early = Opening(("mon", "tue"), time(1), time(6))
    for name, moment, expected in [
        ("hours_247_open_exception_closing", "2018-12-25T04:00", None),
        ("hours_247_open_exception_closing", "2018-12-25T05:00", ()),
        ("hours_opening_hours_with_exceptional_closing", "2018-12-25T04:00", None),
        ("hours_opening_hours_with_exceptional_closing", "2018-12-25T02:00", (early,)),
        ("hours_opening_hours_with_exceptional_opening", "2018-12-25T05:30", ()),
        ("regularhours_example", "2014-06-23T12:00", (Opening(DAYS[:5], time(8), time(20)),)),
    ]:
        assert hours(name, moment) == expected
    for name, expected in {
        "complete": EnergyMix(False, "E.ON Energy Deutschland"),
        "energy_provider": EnergyMix(True, "Greenpeace Energy eG"),
        "simple": EnergyMix(True),
    }.items():
        whole = example("location_example") | example(f"location_energymix_example_{name}")
        assert loaded(whole, Location).energy_mix == expected


def check_patches(example):
    gent = example("location_example") | example("location_patch_example_location")
    first, second = gent["evses"]
    first |= example("location_patch_example_status")
    second |= example("location_patch_example_remove_evse")
    first["connectors"][0] |= example("location_patch_example_tariff")
    found = described(gent, {"15": loaded(example("tariff_5_free_of_charge"), Tariff)})
    assert (found.site.name, found.occupied) == ("Interparking Gent Zuid", {"3256"})
    assert found.site.banks == (Bank(1, (Product("type2", 0.0, 10.6),)),)
    added = example("location_put_example_add_evse")
    assert loaded(added, Evse).connectors[0].tariff_ids == ("14",)
    assert described(gent | {"evses": [added]}).left_out == {"no known plug and power": 1}


def check_sessions(example):
    pending = example("session_example_1_simple_start")
    assert charge_of(loaded(pending, Session)) is None
    finished = loaded(example("session_example_2_short_finished"), Session)
    # It stood parked from 23:07 until 23:50.
    times = at("2015-06-29T22:39:09"), at("2015-06-29T23:07:09")
    assert charge_of(finished) == Charge("101", "3256", "1", *times, 41.12)
    assert "123abc" not in repr(finished)
    for name, kwh in {"charging_period": 15.0, "total_cost": 0.0}.items():
        patched = pending | {"status": "ACTIVE"} | example(f"session_patch_example_{name}")
        assert charge_of(loaded(patched, Session))[3:] == (at("2020-03-09T10:17:09"), None, kwh)
    times = at("2015-06-29T21:39:09"), at("2015-06-29T23:37:32")
    billed = billed_charge(loaded(example("cdr_example"), Cdr))
    assert billed == Charge("12345", "3256", "1", *times, 15.342)


def test_all_43_examples_are_read_to_their_values(published):
    folder, read = published("stations/ocpi_2.2.1_examples"), set()

    def example(name):
        read.add(path := folder / f"{name}.json")
        return json.loads(path.read_bytes())

    check_tariffs(example)
    check_locations(example)
    check_parts_of_locations(example)
    check_patches(example)
    check_sessions(example)
    assert (read, len(read)) == (set(folder.glob("*.json")), 43)
