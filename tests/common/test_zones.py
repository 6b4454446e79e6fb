from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from common.zones import plan_zones


def places(points):
    return {f"s{n}": SimpleNamespace(latitude=a, longitude=b) for n, (a, b) in enumerate(points)}


@given(st.integers(1, 300), st.sampled_from([0, 0.001, 0.1, 20]), st.integers(0, 99))
def test_every_station_is_in_one_zone_of_8_to_32(count, spread, seed):
    stations = places(
        np.random.default_rng(seed).uniform(-spread, spread, (count, 2)) + np.array([50, 8])
    )
    zones = plan_zones(stations)
    assert sorted(station for zone in zones for station in zone.stations) == sorted(stations)
    assert len(zones) == 1 if count <= 32 else all(8 <= len(z.stations) <= 32 for z in zones)
    assert all(
        z.id not in z.neighbours and len(z.neighbours) == min(3, len(zones) - 1) for z in zones
    )


def test_towns_are_not_mixed():
    rng = np.random.default_rng(0)
    towns = [(56.5, -3.0), (51.5, -0.1), (-17.0, 179.9)]
    zones = plan_zones(places(np.vstack([rng.normal(town, 0.02, (20, 2)) for town in towns])))
    assert [len({int(s[1:]) // 20 for s in zone.stations}) for zone in zones] == [1, 1, 1]
