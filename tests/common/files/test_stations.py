from datetime import time

import pytest

from common.errors import InputError
from common.files.stations import read_stations
from common.site import DAYS, Bank, Opening, Product, Site

PLAIN = "id,site,latitude,longitude,power_kw,ports,access"
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
FUEL_HEADER = ",".join(
    f"forecourts.{column}"
    for column in (
        "node_id",
        "trading_name",
        "temporary_closure",
        "location.latitude",
        "location.longitude",
        "fuel_price.E10",
        "fuel_price.B7S",
        *(
            f"opening_times.usual_days.{day}.{part}"
            for day in WEEKDAYS
            for part in ("open_time", "close_time", "is_24_hours")
        ),
    )
)
ALL_DAY, SHUT = "00:00:00,23:59:00,true", "00:00:00,00:00:00,false"


def forecourt(node="f", closed="false", position="55,-3", prices="130.9,", week=(ALL_DAY,) * 7):
    return ",".join((node, "Hill  Garage\a", closed, position, prices, *week))


def test_points_become_sites_and_banks_in_any_row_order(write):
    rows = [
        "a,Mill Yard,50.000,4,7,2,Public.",
        'b,"Mill\n Yard",50.002,4,7,1,',
        "c,MILL YARD.,50.001,4,43,,public",
        "d,Mill Yard,50.001,4,7,2,staff",
        "e,Mill Yard,50.001,4.01,7,2,public",
    ]
    stations = read_stations([write(PLAIN, *rows)])
    slow = Bank(3, (Product("type2", 0.3, 7),))
    rapid = Bank(1, (Product("ccs2", 0.3, 43), Product("chademo", 0.3, 43)))
    assert stations.sites[0] == Site("Mill Yard", pytest.approx(50.001), 4, (slow, rapid))
    assert stations.points == {"a": (0, 0), "b": (0, 0), "c": (0, 1), "e": (1, 0), "d": (2, 0)}
    assert read_stations([write(PLAIN, *reversed(rows))]) == stations


def test_optional_columns_replace_what_is_assumed(write):
    path = write(
        "ID;Lat;Lon;Power (kW);Plugs;Price per kWh;Visit fee;Parking per hour;Time zone",
        "a;50,5;4,25;150;CCS 1 + GB/T;0,55;1;2,5;Europe/Paris",
    )
    bank = Bank(1, (Product("ccs1", 0.55, 150), Product("gbt", 0.55, 150)))
    site = Site(
        "a", 50.5, 4.25, (bank,), timezone="Europe/Paris", visit_fee=1, parking_per_hour=2.5
    )
    assert read_stations([path]).sites == (site,)


@pytest.mark.parametrize(
    ("column", "rows", "message"),
    [
        ("ports", ["a,S,95,4,7,1"], "line 2, column 'latitude': '95' is out of range"),
        ("ports", ["a,S,50,4,,1"], "column 'power_kw': the cell has no value"),
        ("ports", [",S,50,4,7,1"], "needs an id"),
        ("ports", ["a,S,50,4,7,1.5"], "not a whole number"),
        ("ports", ["a,S,50,4,7,501"], r"site 'S'.*<= 500.*ports"),
        ("ports", [f"{n},S,50,4,{n},1" for n in range(1, 18)], r"<= 16.*banks"),
        ("ports", [f"{n},S,50,4,7,1" for n in range(501)], "limit of 500 charge points"),
        ("ports", ["a,S,50,4,7,1", "a,S,50,4,7,2"], r"line 3: id 'a'.*differently.*line 2"),
        ("plugs", ["a,S,50,4,7,ccs"], "is not a list of type1"),
        ("timezone", ["a,S,50,4,7,Paris"], "not an IANA name"),
        ("visit_fee", ["a,S,50,4,7,1", "b,S,50,4,7,2"], "line 3: visit_fee is 2.0 here and 1.0"),
    ],
)
def test_a_bad_charge_point_is_refused(write, column, rows, message):
    with pytest.raises(InputError, match=message):
        read_stations([write(f"id,site,latitude,longitude,power_kw,{column}", *rows)])


def test_repeated_files_and_copies_add_no_stations(write):
    files = {"plain": (PLAIN, "a,S,50,4,7,2,public"), "fuel": (FUEL_HEADER, forecourt())}
    paths = [write(*files[kind], name=f"{kind}{copy}.csv") for copy in (1, 2) for kind in files]
    stations = read_stations(paths * 2)
    assert [site.kind for site in stations.sites] == ["charger", "fuel"]
    assert stations.sites == read_stations(paths[:2]).sites
    assert stations.skipped == {"duplicate": 2}


def test_a_forecourt_is_priced_in_pounds(write):
    (site,) = read_stations([write(FUEL_HEADER, forecourt(prices="130.9,1.419"))]).sites
    pumps = Bank(4, (Product("e10", 1.309), Product("b7", 1.419)))
    assert site == Site("Hill Garage", 55, -3, (pumps,), timezone="Europe/London")


def test_opening_hours(write):
    week = ("06:00:00,00:00:00,false",) * 4 + ("06:00,23:59,false", "00:00,24:00,false", SHUT)
    (site,) = read_stations([write(FUEL_HEADER, forecourt(week=week))]).sites
    assert site.hours == (Opening(DAYS[:5], time(6), time()), Opening(("sat",), time(), time()))


def test_unusable_forecourts_and_prices_are_counted(write):
    rows = {
        "implausible price": forecourt("a", prices="130.9,999.99"),
        "closed": forecourt("b", closed="TRUE"),
        "no position": forecourt("c", position=","),
        "position outside the UK": forecourt("d", position="-3,55"),
        "position in the sea": forecourt("g", position="54.5,1.2"),
        "no price": forecourt("e", prices=","),
        "never open": forecourt("f", week=(SHUT,) * 7),
    }
    stations = read_stations([write(FUEL_HEADER, *rows.values())])
    assert stations.skipped == dict.fromkeys(rows, 1)
    assert [site.banks[0].products for site in stations.sites] == [(Product("e10", 1.309),)]
    with pytest.raises(InputError, match=r"no row is a usable station \(closed: 1\)"):
        read_stations([write(FUEL_HEADER, rows["closed"])])


def test_dundees_published_stations(published):
    chargers = published("visits/dundee_sessions/charge_points.csv")
    stations = read_stations([chargers, published("stations/uk_fuel_finder/dundee_25km.csv")])
    assert len(stations.points) == 66
    products = [product for site in stations.sites for product in site.banks[0].products]
    e10 = [product.price for product in products if product.name == "e10"]
    assert (len(e10), min(e10), max(e10)) == (21, 1.287, 1.339)


def test_every_published_forecourt_is_read_or_counted(published):
    stations = read_stations([published("stations/uk_fuel_finder/forecourts_2026-02-18.csv.xz")])
    skipped_rows = stations.skipped.total() - stations.skipped["implausible price"]
    assert len(stations.sites) + skipped_rows == 7_160
    assert len(stations.sites) > 5_500
