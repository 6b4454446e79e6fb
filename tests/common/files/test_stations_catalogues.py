import json
import lzma
from collections import Counter
from datetime import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.files.catalogues import documents, reading
from common.files.catalogues.hours_text import read_hours
from common.files.catalogues.price_text import Quote, read_quote
from common.files.stations import inspect_stations, read_stations
from common.files.table import UnknownLayoutError
from common.site import DAYS, Bank, Opening, Product, Site

seeded = settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
AFDC = (
    "Fuel Type Code,Station Name,State,Status Code,Groups With Access Code,Access Days Time,"
    "EV Level2 EVSE Num,EV DC Fast Count,Latitude,Longitude,ID,EV Connector Types,EV Pricing"
)
OLD_REGISTER = (
    "Betreiber;Straße;Hausnummer;Breitengrad;Längengrad;Art der Ladeeinrichung;"
    "Steckertypen1;P1 [kW];Steckertypen2;P2 [kW]"
)


@pytest.fixture(autouse=True)
def own_layout(tmp_path, monkeypatch, write):
    monkeypatch.setenv("CLOUDLETCHAIN_LAYOUTS", str(tmp_path))
    (tmp_path / "stations").mkdir()
    return lambda name, *lines: write("format = 1", *lines, name=f"stations/{name}.toml")


@pytest.fixture
def write_json(write):
    return lambda document, name="stations.json": write(json.dumps(document), name=name)


def bank(ports, price=0.3, **power_kw):
    return Bank(ports, tuple(Product(plug, price, kw) for plug, kw in power_kw.items()))


def ports_by_access(sites):
    return Counter(s.access for s in sites for each in s.banks for _ in range(each.ports))


def feature(tags, geometry=None):
    geometry = geometry or {"type": "Point", "coordinates": [8.5, 50.5]}
    return {"type": "Feature", "properties": tags, "geometry": geometry}


def location(name="L1", uid="E1", **changes):
    connector = {"id": "1", "standard": "IEC_62196_T2", "max_electric_power": 11_000}
    return {
        "id": name,
        "publish": True,
        "time_zone": "Europe/Oslo",
        "coordinates": {"latitude": "59.9", "longitude": "10.7"},
        "evses": [{"uid": uid, "status": "UNKNOWN", "connectors": [connector]}],
    } | changes


def poi(number=1, usage=1, connections=((25, 22, 2),), **changes):
    return {
        "ID": number,
        "UsageTypeID": usage,
        "AddressInfo": {"Title": f"Yard {number}", "Latitude": 52.5, "Longitude": 13.4},
        "Connections": [
            {"ConnectionTypeID": kind, "PowerKW": kw, "Quantity": count}
            for kind, kw, count in connections
        ],
    } | changes


def test_afdc_levels_become_banks_and_other_rows_are_counted(write):
    path = write(
        AFDC,
        "ELEC,Mall,co.,E,Public - Call ahead,8am-4:30pm daily,4,2,39.7,-105,1,"
        "CHADEMO J1772 J1772COMBO,$1 activation fee; $0.42 per kWh",
        "ELEC,Depot,CO,E,Private - Government only,,1,,39.8,-105,2,J1772,",
        "ELEC,Works,CO,E,Public,Employee use only,1,,39.9,-105,3,J1772,Ask",
        "CNG,Gas,CO,E,Public,,,,39.7,-105,4,,",
        "ELEC,Soon,CO,P,Public,,1,,39.7,-105,5,J1772,",
        "ELEC,Socket,CO,E,Public,,1,,39.7,-105,6,NEMA1450,",
        "ELEC,Lost,CO,E,Public,,1,,39.7,105,7,J1772,",
        "ELEC,Typo,CO,E,Public,,1,,39.7.1,-105,8,J1772,",
    )
    report = inspect_stations(path)
    depot, mall, works = report.sites
    banks = (bank(4, 0.42, type1=7.2), bank(2, 0.42, ccs1=50, chademo=50))
    hours = (Opening(DAYS, time(8), time(16, 30)),)
    assert mall == Site("Mall", 39.7, -105, banks, "public", hours, "America/Denver", 1)
    assert (depot.access, works.access) == ("private", "restricted")
    assert report.skipped == {
        "other fuel": 1,
        "planned": 1,
        "no known plug": 1,
        "position outside the US and Canada": 1,
        "Latitude is not a clear number": 1,
    }
    assert (report.notes["price assumed"], report.notes["price text not understood"]) == (2, 1)
    assert read_stations([path]).points["1"] == (1, 1)


def test_afdc_with_a_row_to_a_port(write):
    columns = "EV J1772 Connector Count,EV CCS Connector Count,EV CCS Power Output (kW)"
    row = "ELEC,Mall,CO,E,Public,,1,2,39.7,-105,1,J1772 J1772COMBO,"
    path = write(f"{AFDC},{columns}", f"{row},0,1,350", f"{row},0,1,350", f"{row},1,0,")
    (site,) = read_stations([path]).sites
    assert set(site.banks) == {bank(2, ccs1=350), bank(1, type1=7)}


def test_the_register_with_title_rows_and_repeated_chargers(write):
    row = "Werke;Ring;1;50,937;6,97;Normal;AC Steckdose Typ 2, AC Schuko;3,7;AC Schuko;2"
    titles = ("\ufeffLadesäulenregister Bundesnetzagentur;;;", ";;;", "Stand: 01.12.2021;;;", ";;;")
    lines = (*titles, "Allgemeine Informationen;;;;;;1. Ladepunkt;;2. Ladepunkt;", OLD_REGISTER)
    paths = [write(*lines, row, row, name=name) for name in ("a.csv", "copy.csv")]
    stations = read_stations(paths)
    site = Site("Werke Ring 1", 50.937, 6.97, (bank(2, type2=3.7),), timezone="Europe/Berlin")
    assert (stations.sites, stations.points) == ((site,), {})
    assert stations.skipped == {"duplicate": 2}


def test_the_newer_register(write):
    path = write(
        "Ladeeinrichtungs-ID;Betreiber;Status;Breitengrad;Längengrad;Informationen zum Parkraum;"
        "Öffnungszeiten: Wochentage;Öffnungszeiten: Tageszeiten;"
        "Steckertypen1;Nennleistung Stecker1",
        '7;Markt;In Betrieb;48,5;9,5;Nur für Kunden/Besucher;"Montag; Samstag";'
        '"07:00-23:59; 08:00-12:00";'
        '"DC Fahrzeugkupplung Typ Combo 2 (CCS); DC CHAdeMO";"150; 62,5"',
        "8;Markt;In Wartung;48,5;9,5;;;;AC Typ 2 Steckdose;22",
    )
    report = inspect_stations(path)
    hours = (Opening(("mon",), time(7), time()), Opening(("sat",), time(8), time(12)))
    banks = (bank(1, ccs2=150, chademo=62.5),)
    assert report.sites == (Site("Markt", 48.5, 9.5, banks, "customers", hours, "Europe/Berlin"),)
    assert report.skipped == {"closed": 1}


def test_a_catalogues_crowded_address_makes_several_sites(write):
    rows = (f"Werke;Ring;1;50,9;6,9;;Typ 2;{kw};;" for kw in range(1, 18))
    assert [len(s.banks) for s in read_stations([write(OLD_REGISTER, *rows)]).sites] == [16, 1]


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one], lambda one: {"data": [one]}])
def test_ocpi_locations_in_each_wrapping(tmp_path, wrap):
    path = tmp_path / "download.xz"
    path.write_bytes(lzma.compress(json.dumps(wrap(location())).encode("utf-8-sig"), preset=0))
    stations = read_stations([path])
    assert stations.sites == (Site("L1", 59.9, 10.7, (bank(1, type2=11),), timezone="Europe/Oslo"),)
    assert stations.points == {"E1": (0, 0)}


def test_an_unpublished_location_is_read_only_for_a_named_group(write_json, own_layout):
    path = write_json([location(publish=False), location("L2", time_zone=None), 5])
    reasons = {"not to be published": 1, "bad or missing `time_zone`": 1, "not a record": 1}
    assert inspect_stations(path).skipped == reasons
    own_layout("ocpi", 'access = [{ then = "depot", when = { publish = ["false"] } }]')
    assert [site.access for site in read_stations([path]).sites] == ["depot"]


def test_an_id_at_two_sites_is_the_operators_or_nobodys(write, write_json):
    locations = write_json([location("L1"), location("L2"), location("L3", uid="a")])
    stations = read_stations([locations, write("id,lat,lon,kw", "a,50,4,7")])
    assert (len(stations.sites), stations.points) == (4, {"a": (0, 0)})


def test_open_charge_map(write_json):
    rapid = ((33, 150, 3), (2, None, 1), (28, 3.7, 1), (1, 7, 0))
    records = [poi(1, connections=rapid, UsageCost="0,47€/kWh"), poi(2, 2), poi(3, None)]
    report = inspect_stations(write_json([*records, poi(4, StatusType={"ID": 200})]))
    assert report.sites[0].banks == (bank(1, 0.47, ccs2=150, chademo=50), bank(2, 0.47, ccs2=150))
    assert [site.access for site in report.sites] == ["public", "private", "unknown"]
    assert (report.skipped, report.notes["power assumed"]) == ({"closed": 1}, 1)


def test_openstreetmap(write_json, own_layout):
    square = {"type": "Polygon", "coordinates": [[[8, 50], [9, 50], [9, 52], [8, 52], [8, 50]]]}
    charging = {"amenity": "charging_station", "name": "Hof", "fee": "no", "access": "permit"}
    sockets = {"socket:type2": "4", "socket:type2:output": "11000 W", "capacity": "2"}
    fuel = {"amenity": "fuel", "brand": "Tank", "fuel:diesel": "yes", "capacity": "6"}
    features = [
        feature(charging | sockets, square),
        feature(fuel | {"opening_hours": "Mo-Sa 06:00-22:00"}),
        feature({"amenity": "fuel", "fuel:cng": "yes"}),
        feature({"amenity": "charging_station", "bicycle": "yes"}),
        feature({"amenity": "cafe"}),
        feature(fuel, {"type": "Polygon", "coordinates": []}),
    ]
    own_layout("osm", 'assumed.timezone = "Europe/Berlin"')
    report = inspect_stations(write_json({"type": "FeatureCollection", "features": features}))
    pumps, hours = Bank(6, (Product("b7", 1.5),)), (Opening(DAYS[:6], time(6), time(22)),)
    assert report.sites == (
        Site("Hof", 51, 8.5, (bank(2, 0, type2=11),), "permit", timezone="Europe/Berlin"),
        Site("Tank", 50.5, 8.5, (pumps,), hours=hours, timezone="Europe/Berlin"),
    )
    assert set(report.skipped) == {"other fuel", "not for cars", "another amenity", "no position"}


@pytest.mark.parametrize(
    ("name", "tags"), [("places.json", {}), ("charging.json", {"access_code": "private"})]
)
def test_features_of_no_stated_kind_are_not_guessed(write_json, name, tags):
    with pytest.raises(InputError, match="no `amenity` tag"):
        read_stations([write_json({"features": [feature(tags)]}, name)])


def test_a_user_adds_a_layout(write, own_layout):
    path = write("Ref,North,East,Watts,Tariff,Who,Socket", "k1,55.9,-3.2,7400,35,All,Mennekes")
    with pytest.raises(UnknownLayoutError, match=r"missing columns id, lat.*add a layout in"):
        read_stations([path])
    lines = (
        'access = [{ then = "public", when = { access = ["all"] } }]',
        'units = { power = "W", price = "pence" }',
        'plugs.type2 = ["Mennekes"]',
        'required = { id = ["Ref"], latitude = ["North"], longitude = ["East"] }',
        '[optional]\npower = ["Watts"]\nprice_per_kwh = ["Tariff"]\nplugs = ["Socket"]',
    )
    own_layout("council", *lines, 'access = ["Who"]')
    report = inspect_stations(path)
    assert report.layout == "council"
    assert report.sites == (Site("k1", 55.9, -3.2, (bank(1, 0.35, type2=7.4),)),)
    own_layout("council", *lines[1:], 'acess = ["Who"]')
    with pytest.raises(InputError, match=r"council\.toml: nothing reads the role acess"):
        inspect_stations(path)


def test_the_manuals_layout_works(write):
    page = (Path(__file__).parents[3] / "docs" / "station-files.md").read_text()
    write(page.split("```toml")[1].split("```")[0], name="stations/council.toml")
    rows = ("a,56,-3,50000,Anyone,In service", "b,56,-3,7000,Staff,In service", "c,56,-3,7000,,")
    report = inspect_stations(write("Asset no,North,East,Watts,Open to,State", *rows))
    assert ports_by_access(report.sites) == {"public": 1, "staff": 1}
    assert report.skipped == {"closed": 1}


def test_other_words_for_access_never_make_a_site_public(write):
    (site,) = read_stations([write("id,lat,lon,kw,Private?", "a,50,4,7,yes")]).sites
    assert site.access == "private"
    with pytest.raises(InputError, match="'Access rules' may say who can use a site"):
        read_stations([write("id,lat,lon,kw,Access rules", "a,50,4,7,staff")])


@pytest.mark.parametrize(
    ("text", "message", "matched"),
    [
        ("id,latitude,longitude\na,50,4", "missing column power_kw", 3),
        ("Betreiber;Breitengrad;Längengrad\nA;50;7", r"Steckertypen1, P1 \[kW\]", 3),
        ('{"id": "1", "cdr_location": {"coordinates": {}}}', "missing `coordinates`", 0),
    ],
)
def test_an_unknown_layout_names_what_is_missing(write, text, message, matched):
    with pytest.raises(UnknownLayoutError, match=message) as raised:
        inspect_stations(write(text))
    assert raised.value.matched == matched


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a":' * 33 + "1" + "}" * 33, "limit of 32 levels"),
        ('{"a":' * 33, "limit of 32 levels"),
        ('{"a":[' + "1," * 101 + "1]}", "limit of 100 JSON values"),
        ("[{}, {}, {}]", "limit of 2 rows"),
        ("id,lat,lon,kw" + "\na,50,4,7" * 3, "limit of 2 rows"),
        ('{"features": [', "truncated"),
        ('{"crs": "EPSG:3857", "features": []}', "export it as WGS 84"),
    ],
)
def test_refusals(write, monkeypatch, text, message):
    monkeypatch.setattr(reading, "MAX_ROWS", 2)
    monkeypatch.setattr(documents, "MAX_VALUES", 100)
    with pytest.raises(InputError, match=message):
        read_stations([write(text)])


def test_json_with_a_comment_is_refused_as_json(write):
    with pytest.raises(InputError, match="JSON is malformed"):
        read_stations([write("// Oslo", json.dumps(location()), name="oslo.json")])


def test_brackets_in_text_are_not_nesting(write_json):
    name = '\\"' + "[" * 40 + "\\"
    assert read_stations([write_json(location(name=name))]).sites[0].name == name


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("FREE", Quote()),
        ("$.25 per kWh plus $1 per session", Quote(0.25, visit_fee=1)),
        ("39 ct/kWh + 0,05 €/min", Quote(0.39, service_per_hour=3)),
        ("$1.50/Hr Parking Fee", Quote(parking_per_hour=1.5)),
        ("$0.25 per kWh and $3 per hour after 4 hours", Quote(0.25, is_whole=False)),
        ("$0.20 per kWh; $0.40 per kWh at peak", None),
        ("Free for guests", None),
        ("0.15 p/kWh", None),
    ],
)
def test_prices_in_words(text, quote):
    assert read_quote(text) == quote


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("24 hours daily; pay lot", ()),
        ("Fr-Mo 22:00-02:00; Sa,Su off", (Opening(("mon", "fri"), time(22), time(2)),)),
        ("Tue: 12:00am-12:30pm", (Opening(("tue",), time(), time(12, 30)),)),
        ("Mo-Fr 08:00-18:00; PH off", None),
        ("9-5", None),
    ],
)
def test_hours_in_words(text, hours):
    assert read_hours(text) == hours


ODD = st.sampled_from([None, "", "x\0", -1, 0, 1e300, 10**30, True, [], [[]], {}, {"ID": "x"}])
RECORDS = [
    location(),
    poi(),
    feature({"amenity": "charging_station", "socket:type2": "2", "capacity": "2", "name": "A"}),
    feature({"amenity": "fuel", "capacity": "2", "opening_hours": "24/7", "access": "yes"}),
]


def damaged(draw, value):
    """A copy with one value, at any depth, replaced."""
    if not isinstance(value, dict | list):
        return draw(ODD)
    copy = value.copy()
    key = draw(st.sampled_from(list(copy if isinstance(copy, dict) else range(len(copy)))))
    copy[key] = damaged(draw, copy[key]) if draw(st.integers(0, 3)) else draw(ODD)
    return copy


@seeded
@given(st.sampled_from(RECORDS), st.data())
def test_a_damaged_record_is_read_or_counted(write_json, record, data):
    first = record | {"id": "first", "ID": 99}
    report = inspect_stations(write_json([first, damaged(data.draw, record)]))
    assert (report.rows, report.kept + report.skipped.total()) == (2, 2)
    assert report.kept >= 1


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(1, 9)), min_size=1))
def test_no_port_is_lost_or_made_public_in_any_row_order(write, chargers):
    rows = [
        f"ELEC,Lot,MA,E,{('Private', 'Public')[public]},,{ports},,42.00{3 * step},-71,{n},J1772,"
        for n, (step, public, ports) in enumerate(chargers)
    ]
    sites = read_stations([write(AFDC, *rows)]).sites
    expected = Counter()
    for _, public, ports in chargers:
        expected["public" if public else "private"] += ports
    assert ports_by_access(sites) == expected
    assert read_stations([write(AFDC, *reversed(rows))]).sites == sites
