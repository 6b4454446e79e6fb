import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cloudlet.chain.rules import Draft
from common.geo import distance_km
from common.ledger.transactions import AddSites
from common.members import Place, Station
from common.zones import Atlas, Zone
from common.zoning import plan_zones


def places(points, first=0):
    return tuple(Place(f"s{n}", "charger", a, b) for n, (a, b) in enumerate(points.tolist(), first))


def add(federation, new):
    draft = Draft(federation, 0)
    draft.apply(AddSites(new, plan_zones(federation.atlas, new)))
    return draft.finish()


@given(
    st.lists(
        st.tuples(st.integers(1, 150), st.sampled_from([0, 0.001, 0.1, 20])), min_size=1, max_size=4
    ),
    st.integers(0, 99),
)
def test_however_sites_are_added_each_is_in_one_zone_of_8_to_32(founding, batches, seed):
    federation, rng, total = (
        replace(founding.federation, atlas=Atlas()),
        np.random.default_rng(seed),
        0,
    )
    for count, spread in batches:
        points = rng.uniform(-spread, spread, (count, 2)) + np.array([50, 8])
        federation, total = add(federation, places(points, total)), total + count
        zones = [zone for zone in federation.atlas.zones if zone.sites]
        assert sorted(int(site[1:]) for zone in zones for site in zone.sites) == list(range(total))
        assert all(min(8, total) <= len(zone.sites) <= 32 for zone in zones)
        for zone in zones:
            assert set(zone.neighbours) <= {each.id for each in zones} - {zone.id}
            assert len(zone.neighbours) == min(3, len(zones) - 1)


def test_towns_are_not_mixed_and_one_more_site_changes_one_zone(founding):
    rng = np.random.default_rng(0)
    towns = [(56.5, -3.0), (51.5, -0.1), (-17.0, 179.9)]
    points = np.vstack([rng.normal(town, 0.02, (20, 2)) for town in towns])
    atlas = add(replace(founding.federation, atlas=Atlas()), places(points)).atlas
    assert [len({int(s[1:]) // 20 for s in zone.sites}) for zone in atlas.zones] == [1, 1, 1]
    (changed,) = plan_zones(atlas, places(np.array([towns[1]]), 60))
    assert set(changed.sites) == {f"s{n}" for n in (*range(20, 40), 60)}
    assert changed.id == atlas.zone_of["s20"]


@given(st.lists(st.integers(0, 12), max_size=12))
def test_however_few_have_enrolled_a_car_never_asks_fewer_than_8_stations(founding, counts):
    station = founding.federation.station["station-1"]
    atlas = Atlas(tuple(Zone(f"z{at}", (station,) * n, (), ()) for at, n in enumerate(counts)))
    assert atlas.cover.keys() == {zone.id for zone in atlas.zones if zone.enrolled}
    for zone, together in atlas.cover.items():
        assert zone in together
        assert {atlas.cover[other] for other in together} == {together}
        assert min(8, sum(counts)) <= sum(len(atlas.zone[z].enrolled) for z in together) <= 21


def test_the_nearest_station_is_found_across_the_date_line_too():
    points = np.random.default_rng(0).uniform((-80, -180), (80, 180), (60, 2))
    *sites, east = places(np.r_[points, [[0, 179.9], [0, -179.9]]])
    stations = [Station(s.id, bytes(32), bytes(32), s.kind, s.latitude, s.longitude) for s in sites]
    atlas = Atlas((Zone.of("zone-1", stations, ()),))
    assert atlas.nearest(east) == stations[-1]
    for place in places(points[:, ::-1] / (2, 1)):
        assert atlas.nearest(place) == min(stations, key=lambda each: distance_km(place, each))
