"""The replay, mostly on worlds small enough to work out on paper."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.files.stations import read_stations
from common.files.visits import read_visits
from common.schedule import DAY_S, WEEK_S
from common.site import Bank, Product, Site
from firmware_sim.evaluation.logged import ASSUMED_CAR, KM_PER_DEGREE, logged_world
from firmware_sim.evaluation.metrics import figures_of, interval
from firmware_sim.evaluation.queues import Queues
from firmware_sim.evaluation.run import POLICIES, policy_named, replay
from firmware_sim.evaluation.world import Request, WalkIn, World
from tests.support.processes import cli, cli_json, refusal

START = 1_800_000_000
# The second is ten minutes' drive from the first.
SITES = tuple(
    Site(name, km / KM_PER_DEGREE, 0, (Bank(1, (Product("ccs2", 0.3, 50),)),))
    for name, km in (("near", 0), ("far", 25 / 6 / 1.3))
)


def ask(minute, car=0, service_min=(30, 30)):
    return Request(START + 60 * minute, car, 0, 0, 10, service_min)


def world_of(requests, walk_ins=(), ports_from=((START,), (START,))):
    ends_at = max(each.at for each in (*requests, *walk_ins))
    cars = (ASSUMED_CAR,) * 5
    return World(SITES, ports_from, cars, (*walk_ins,), (*requests,), START, ends_at, ())


def played(world, name):
    queues = Queues(world)
    return queues.play(policy_named(name, queues, 1))


def chosen(world, name):
    asked = sorted((stay for stay in played(world, name) if stay.request), key=lambda s: s.request)
    return [(stay.site, round(stay.wait_min, 3)) for stay in asked]


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_but_the_nearest_leaves_a_port_that_has_just_been_taken(name):
    world = world_of([ask(1)], [WalkIn(START, 0, 10, 30)])
    assert chosen(world, name) == [(0, 29) if name == "nearest" else (1, 0)]


@pytest.mark.parametrize("name", POLICIES)
def test_only_foresight_knows_when_a_charge_ends_or_how_fast_a_site_is(name):
    short = world_of([ask(1), ask(500), ask(600)], [WalkIn(START, 0, 10, 3)])
    assert chosen(short, name)[0] == ((0, 2) if name in ("nearest", "foresight") else (1, 0))
    assert chosen(world_of([ask(0, service_min=(50, 20))]), name) == [(name == "foresight", 0)]


@pytest.mark.parametrize(("name", "site"), [("rt", 1), ("eft", 0), ("untrained", 0)])
def test_claims_keep_cars_from_herding(name, site):
    # The near port is taken for a while, and another car is bound for the far one.
    requests = [ask(0.5, 0), ask(3, 1)]
    world = world_of(requests, [WalkIn(START, 0, 10, 20)])
    assert [each for each, _ in chosen(world, name)] == [1, site]


def test_a_port_serves_only_from_its_first_charge():
    world = world_of([ask(1)], [WalkIn(START, 0, 10, 30)], ((START,), (START + DAY_S,)))
    assert chosen(world, "foresight") == [(0, 29)]


def test_the_figures_of_the_last_two_thirds():
    world = world_of([ask(0), ask(120), ask(130), ask(300)])
    figures = figures_of(world, played(world, "nearest"))
    assert figures.total_cost == pytest.approx(3 + 7.5 + 5 / 3)
    assert figures.first_week_cost == pytest.approx(3 + 7.5 + 5 / 4)
    assert (figures.waiting_probability, figures.mean_wait_min) == pytest.approx((1 / 3, 20 / 3))
    assert (figures.rho, figures.time_utilisation) == pytest.approx((20, 60 / 400))
    assert figures.hourly_revenue == pytest.approx(9 / (200 / 60))
    assert interval([1, 2, 3, 4, 5]) == pytest.approx((1.037, 4.963), abs=0.001)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 300), min_size=1, max_size=12), st.sampled_from(POLICIES))
def test_a_port_serves_one_car_at_a_time_and_never_idles_before_a_queue(minutes, name):
    requests = [ask(minute, at % 5) for at, minute in enumerate(sorted(minutes))]
    stays = played(world_of(requests, [WalkIn(START + 3000, 1, 5, 40)]), name)
    assert len(stays) == len(minutes) + 1
    for site in (0, 1):
        free_at = START
        for stay in (each for each in stays if each.site == site):
            assert stay.started_at == pytest.approx(max(free_at, stay.arrived_at), abs=1e-3)
            free_at = stay.ended_at


def test_the_product_learns_a_slow_site_and_only_from_the_past():
    walk_ins = [WalkIn(START + hour * 3600 + 1800, 1, 10, 13) for hour in range(0, 3 * 168, 4)]
    requests = [ask(60 * hour, hour % 5, (45, 13)) for hour in range(2, 3 * 168, 4)]
    world = world_of(requests, walk_ins)
    sites = {name: [site for site, _ in chosen(world, name)] for name in POLICIES[3:6]}
    # The first round's uploads close two days after its week.
    learned = np.array([each.at for each in requests]) > START + WEEK_S + 2 * DAY_S
    assert (sites["untrained"], sites["cloudletchain"]) == ([0] * len(requests), [*learned])
    assert replay(world, "cloudletchain", 1) == replay(world, "cloudletchain", 1)


@pytest.fixture
def files(write):
    stations = write(
        "id,site,latitude,longitude,power_kw",
        *("A,Mill,56.46,-2.97,50", "B,Mill,56.46,-2.97,50", "C,Quay,56.47,-2.99,50"),
        "D,Quay,56.47,-2.99,7",
    )
    rows = [
        f"{point},2024-03-{day} 10:00,2024-03-{day} 10:{minutes},10"
        for day in range(13, 20)
        for point, minutes in (("A", 20), ("C", 40), ("D", 50), *[("B", 20)] * (day == 17))
    ]
    return write("point,start,end,energy_kwh", *rows, name="log.csv"), stations


def test_a_log_becomes_a_world_by_the_rules(files):
    log, stations = read_visits(files[0]), read_stations(files[1:])
    world, doubled = (logged_world(log, stations, load=n, seed=1, source="") for n in (1, 2))
    days = [[(at - world.starts_at) / DAY_S for at in ports] for ports in world.ports_from]
    assert (days, world.skipped) == ([[0, 4], [0]], {"under 43 kW": 7})
    assert {request.service_min for request in world.requests} == {(20, 40)}
    assert (doubled.ends_at - doubled.starts_at, doubled.ports_from[0][1] - doubled.starts_at) == (
        3 * DAY_S,
        DAY_S,
    )
    assert len(doubled.requests) + len(doubled.walk_ins) == 15


def test_the_command(files):
    options = ("evaluate", "--visits", files[0], "--stations", files[1])
    policies = cli_json(*options, "--seeds", 2)["policies"]
    assert min(policies, key=lambda name: policies[name]["total_cost"]) == "foresight"
    assert list(policies) == list(POLICIES)
    assert "Assumed: the fleet is 60% of the charges" in cli(*options, "--seeds", 1).stdout
    assert "span under a day, once cut by --load 9" in refusal(*options, "--load", 9)
    assert "whole number" in refusal(*options, "--load", 1.5)


def test_on_the_dundee_log_the_product_beats_earliest_finish(published):
    log = read_visits(published("visits/dundee_sessions/sessions_2018-06_2018-09.csv"))
    stations = read_stations([published("visits/dundee_sessions/charge_points.csv")])
    # Its last month, when both hubs were open.
    log = replace(log, visits=log.visits[-7000:])
    world = logged_world(log, stations, load=1, seed=1, source="")
    eft, ours, best = (replay(world, name, 1) for name in ("eft", "cloudletchain", "foresight"))
    assert eft.total_cost - ours.total_cost > 0.7 * (eft.total_cost - best.total_cost) > 0
    assert ours.mean_wait_min < eft.mean_wait_min / 2
