"""One cloudlet under a fleet's load, and the data that one car uses."""

from benchmarks.report import print_table
from benchmarks.scale.district import found_district, open_district, town_sites
from benchmarks.scale.load import measure_load
from benchmarks.scale.traffic import run_traffic


def run() -> None:
    columns = {}
    for vehicles in (1000, 10_000):
        with open_district(found_district(town_sites(vehicles // 10), vehicles)) as district:
            columns[title := f"{vehicles:,} vehicles"] = measure_load(district)
    rows = ([name, *(column[name] for column in columns.values())] for name in columns[title])
    print_table("scale: one cloudlet and its Mosquitto", ("", *columns), rows)
    run_traffic()
