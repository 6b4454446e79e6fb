"""Station files and catalogues, with their hours and prices in words."""

import math
from functools import cache
from unittest.mock import patch

import msgspec

from common.files import stations
from common.files.catalogues.hours_text import read_hours
from common.files.catalogues.price_text import read_quote
from common.site import Site
from tests.fuzz.forms import as_cells, as_json, as_text
from tests.fuzz.samples import AT, LOCATION, documents, lines
from tests.fuzz.target import Decoder, written

WORDS = (
    *("Mo-Fr", "Su off", "24/7", "24 hours daily", "12am", "11:59pm", "closed", "; ", " daily"),
    *(" per kWh", "/min", " ct", "€", "$", "free", " parking fee", " plus ", " session fee"),
    *("public", "private", "yes", "no", "Europe/London", "Europe", "UTC", "rapid", "kW", " W"),
    *("CHADEMO", "J1772COMBO", "TESLA", "Typ 2", "CCS", "socket:chademo", "fuel:lpg", "tags"),
    *("Point", "LineString", "MultiPolygon", "crs", "data", "90", "-90", "180", "-180", "500"),
)
_DAY = "forecourts.opening_times.usual_days.monday"
TABLES = [
    lines(
        "id,site,latitude,longitude,power_kw,ports,access,plugs,price,visit_fee,timezone",
        "a,Mill Yard,56.462,-2.97,50,2,public,ccs2 chademo,0.39,1,Europe/London",
        "b,Mill Yard,56.463,-2.97,7,1,public,,0.30,,",
        "c,Depot,56.5,-2.9,22,,staff,type2,,,UTC",
    ),
    lines(
        "Fuel Type Code,Station Name,State,Status Code,Access Code,Access Days Time,"
        "EV Level2 EVSE Num,EV DC Fast Count,Latitude,Longitude,ID,EV Connector Types,EV Pricing",
        "ELEC,Mall,CO,E,public,8am-4:30pm daily,4,2,39.7,-105,1,CHADEMO J1772,$0.42 per kWh",
        "ELEC,Mall,CO,E,public,24 hours daily,1,,39.7,-105,2,J1772,$1.50/Hr Parking Fee",
    ),
    lines(
        "Fuel Type Code,Access Code,EV Level2 EVSE Num,Latitude,Longitude,ID,"
        "EV J1772 Connector Count,EV CCS Connector Count,EV CCS Power Output (kW)",
        "ELEC,public,1,39.7,-105,1,0,1,350",
        "ELEC,public,1,39.7,-105,1,1,0,",
    ),
    lines(
        "Ladesäulenregister;;;",
        "Betreiber;Status;Breitengrad;Längengrad;Öffnungszeiten: Wochentage;"
        "Öffnungszeiten: Tageszeiten;Steckertypen1;P1 [kW];Steckertypen2;P2 [kW]",
        'Markt;In Betrieb;48,5;9,5;"Montag; Samstag";"07:00-23:59; 08:00-12:00";'
        '"CCS; DC CHAdeMO";"150; 62,5";Typ 2;22',
        "Markt;;48,5;9,5;;;AC Typ 2 Steckdose;3,7;;",
    ),
    lines(
        "CP ID,Location,Latitude,Longitude,Type,24 Hours,Times",
        "50911,Queen Street,56.46,-2.97,rapid,Public 24/7,Free to charge",
    ),
    lines(
        "forecourts.node_id,forecourts.trading_name,forecourts.location.latitude,"
        "forecourts.location.longitude,forecourts.fuel_price.E10,forecourts.fuel_price.B7S,"
        f"{_DAY}.open_time,{_DAY}.close_time,{_DAY}.is_24_hours",
        "f,Hill Garage,55,-3,130.9,1.42,06:00:00,22:00:00,false",
        "g,Low Garage,55.1,-3,'131.9,,00:00:00,23:59:00,true",
    ),
]
_POI = {
    "ID": 1,
    "UsageType": {"ID": 1},
    "StatusTypeID": 50,
    "UsageCost": "0,47€/kWh",
    "NumberOfPoints": 2,
    "AddressInfo": {"Title": "Yard", "Latitude": 52.5, "Longitude": 13.4},
    "Connections": [
        {"ConnectionTypeID": 33, "PowerKW": 150, "Quantity": 3, "LevelID": 3},
        {"ConnectionType": {"ID": 2}, "PowerKW": None, "Quantity": 1, "StatusTypeID": 50},
    ],
}
_CHARGER = {
    "type": "Feature",
    "id": "way/1",
    "geometry": {"type": "Polygon", "coordinates": [[[8, 50], [9, 50], [9, 52], [8, 50]]]},
    "properties": {
        **{"amenity": "charging_station", "name": "Hof", "access": "yes", "capacity": "2"},
        **{"socket:type2": "4", "socket:type2:output": "11000 W", "charge": "39 ct/kWh"},
    },
}
_FORECOURT = {
    "type": "Feature",
    "geometry": {"type": "Point", "coordinates": [8.5, 50.5]},
    "properties": {"amenity": "fuel", "fuel:diesel": "yes", "opening_hours": "Mo-Sa 06:00-22:00"},
}
CATALOGUES = documents(
    {"data": [LOCATION]}, [_POI, _POI | {"ID": 2}], {"features": [_CHARGER, _FORECOURT]}
)
HOURS = [b"Fr-Mo 22:00-02:00,03:00-04:00; Sa,Su off", b"Mon: 6:00am-11:59pm Tue: 12am-12:30pm"]
PRICES = [b"$.25 per kWh plus $1 per session", "39 ct/kWh + 0,05 €/min".encode()]

# Reading the shipped layouts would take most of the time.
_layouts = cache(stations.load_layouts)


def check_file(content, folder):
    with patch.object(stations, "load_layouts", _layouts):
        found = stations.read_stations([written(folder, "stations", content)])
    for site in found.sites:
        # It has to travel in an offer.
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(site), type=Site) == site
        site.is_open(AT)
    for site, bank in found.points.values():
        assert bank < len(found.sites[site].banks)


def check_hours(content, _):
    hours = read_hours(content.decode(errors="replace")) or ()
    assert len(hours) <= 28
    assert all(len(set(each.days)) == len(each.days) > 0 for each in hours)


def check_price(content, _):
    assert all(0 <= term < math.inf for term in read_quote(content.decode(errors="replace")) or ())


DECODERS = [
    Decoder(check_file, as_cells, TABLES),
    Decoder(check_file, as_json, CATALOGUES),
    Decoder(check_hours, as_text, HOURS),
    Decoder(check_price, as_text, PRICES),
]
