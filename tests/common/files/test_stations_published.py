"""Expected counts are the data's documented ones, or are computed here from the raw file."""

import csv
import json
import lzma
from collections import Counter

import pytest

from common.files.stations import inspect_stations
from common.files.table import UnknownLayoutError


def ports(sites):
    return sum(bank.ports for site in sites for bank in site.banks)


def test_afdc(published):
    path = published("stations/afdc_stations/massachusetts_2025-11.csv.xz")
    report = inspect_stations(path)
    assert (report.rows, report.skipped) == (4_206, {"other fuel": 27, "no known plug": 4})
    levels = ("EV Level1 EVSE Num", "EV Level2 EVSE Num", "EV DC Fast Count")
    with lzma.open(path, "rt", encoding="utf-8-sig", newline="") as file:
        private = [
            sum(int(row[level] or 0) for level in levels)
            for row in csv.DictReader(file)
            if row["Access Code"] == "private" and row["EV Connector Types"] != "NEMA1450"
        ]
    # Two Level 1 ports are wall sockets.
    assert ports(site for site in report.sites if site.access == "private") == sum(private) - 2
    priced = report.kept - report.notes["price assumed"]
    assert priced + report.notes["price text not understood"] == 237


def test_the_register(published):
    path = published("stations/bnetza_register/koeln_2022.csv")
    report = inspect_stations(path)
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=";")
    assert (report.rows, report.kept) == (292, 292)
    assert ports(report.sites) == sum(int(row["Anzahl Ladepunkte"]) for row in rows)
    assert (50.937417, 6.97069) in {(site.latitude, site.longitude) for site in report.sites}


def test_open_charge_map(published):
    path = published("stations/open_charge_map/berlin_2018.json.xz")
    report = inspect_stations(path)
    assert (report.rows, report.skipped["planned"], report.skipped["closed"]) == (468, 5, 3)
    public = {
        " ".join(poi["AddressInfo"]["Title"].split())
        for poi in json.loads(lzma.decompress(path.read_bytes()))
        if poi["UsageType"]["Title"].startswith("Public")
    }
    listed = {site.name for site in report.sites if site.access == "public"}
    assert listed <= public
    assert len(listed) > 0.9 * len(public)


def test_openstreetmap(published):
    report = inspect_stations(published("stations/osm/charging_stations_germany_2015.geojson"))
    assert (report.rows, report.skipped) == (82, {"no known plug": 2})
    access = Counter(site.access for site in report.sites)
    assert (access["private"], access["customers"]) == (4, 5)
    assert (48.91205, 11.19622) in {
        (round(site.latitude, 5), round(site.longitude, 5)) for site in report.sites
    }
    report = inspect_stations(published("stations/osm/fuel_japan_2014.geojson.xz"))
    assert (report.rows, report.skipped) == (3_840, {"duplicate": 1})
    assert {site.kind for site in report.sites} == {"fuel"}


def test_only_ocpis_whole_locations_are_stations(published):
    paths = sorted(published("stations/ocpi_2.2.1_examples").glob("*.json"))
    kept = []
    for path in paths:
        if path.name.startswith("location_example"):
            kept.append(inspect_stations(path).kept)
            assert kept[-1] == json.loads(path.read_bytes())["publish"]
        else:
            with pytest.raises(UnknownLayoutError):
                inspect_stations(path)
    assert (len(paths), len(kept)) == (43, 6)


def test_dundees_locations(published):
    path = published("visits/dundee_sessions/charge_point_locations.csv")
    report = inspect_stations(path)
    said = [row["F24_Hours"] for row in csv.DictReader(path.read_text().splitlines())]
    public = sum(text.startswith("PUBLIC") and not text.endswith("RS") for text in said)
    assert (report.rows, report.kept, ports(report.sites)) == (82, 82, 82)
    assert ports(site for site in report.sites if site.access == "public") == public
    (garden,) = (site for site in report.sites if "Botanic" in site.name)
    assert [(each.opens.hour, each.closes.hour) for each in garden.hours] == [(10, 17)]
