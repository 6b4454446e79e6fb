import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.inputs.events import VisitEnded, VisitStarted
from agent.station.forecast import AFTER_MIN, Outlook, expected_waits
from agent.station.history import SiteHistory
from agent.station.pattern import Finished, Pattern
from agent.station.quotes import Quotes
from common.claims import Claim
from common.model.schema import station_schema
from common.site import Bank, Product, Site
from common.state import State

SCHEMA = station_schema()
HOUR, NOW = 3600, 1_800_000_000 // 120 * 120
DURATIONS_MIN = np.random.default_rng(0).lognormal(3, 0.4, 400)
PATTERN = Pattern([Finished(n * HOUR, n * HOUR + 60 * m, 10) for n, m in enumerate(DURATIONS_MIN)])


def quotes_at(ports, every_h=12):
    """After twenty charges of 30 minutes, at a third of the nameplate's power."""
    history = SiteHistory(Site("Yard", 0, 0, (Bank(ports, (Product("ccs2", 0.3, 60),)),)), State())
    for back in range(20, 0, -1):
        at = NOW - back * every_h * HOUR
        history.start(VisitStarted(visit=str(back), at=at))
        history.end(VisitEnded(visit=str(back), at=at + 1800, amount=10))
    return history, Quotes(history, SCHEMA)


def waits(quotes, now=NOW, model_round=0):
    return [
        *quotes.offer("zone", now, model_round, SCHEMA.prior).banks[0].waits_min.ljust(31, b"\0")
    ]


def start(history, quotes, at):
    quotes.note_arrival(history.start(VisitStarted(visit=f"at {at}", at=at)), at)


@pytest.mark.parametrize("ports", [1, 2])
def test_the_expected_wait_is_that_of_drawn_durations(ports):
    longer = np.random.default_rng(1).choice(DURATIONS_MIN[DURATIONS_MIN > 10], (20_000, ports))
    drawn = [(longer.min(axis=1) - 10 - after).clip(0).mean() for after in (0, 10, 20)]
    running = [Outlook(0, PATTERN.chance_still_there(10, AFTER_MIN))] * ports
    assert expected_waits(ports, running, PATTERN, 0.0)[[0, 5, 10]] == pytest.approx(drawn, abs=0.3)


def test_walk_ins_make_a_free_port_less_sure_the_later_a_car_comes():
    assert PATTERN.arrivals_per_min(400 * HOUR) == pytest.approx(1 / 60, rel=0.03)
    expected = expected_waits(1, [], PATTERN, 1 / 600)
    # For rare walk-ins it comes to the Pollaczek-Khinchine formula's numerator.
    assert expected[-1] == pytest.approx((DURATIONS_MIN**2).mean() / 2 / 600, rel=0.05)
    assert (expected[0], list(expected)) == (0, sorted(expected))


@given(st.integers(2, 20), st.data())
def test_claims_at_a_bank_with_ports_to_spare_never_show(ports, data):
    history, quotes = quotes_at(ports, every_h=1)
    running = data.draw(st.integers(0, ports - 2))
    for number in range(running):
        start(history, quotes, NOW - 60 - number)
    before = waits(quotes)
    for number in range(ports - 1 - running):
        quotes.note_claim(Claim(bytes([number]), 0, NOW + 300, 30), NOW)
    assert waits(quotes) == before


@pytest.mark.parametrize(("model_round", "wait_min"), [(0, 13), (-1, 38)])
def test_a_visit_lasts_as_claimed_or_with_no_model_as_the_sites_pace_makes_that(
    model_round, wait_min
):
    history, quotes = quotes_at(1)
    quotes.note_claim(Claim(b"car", 0, NOW, 15), NOW)
    start(history, quotes, NOW)
    assert waits(quotes, model_round=model_round)[0] == pytest.approx(wait_min, abs=1)


def test_an_overdue_claim_counts_while_its_car_may_be_queueing_and_no_longer():
    history, quotes = quotes_at(1)
    start(history, quotes, NOW)
    quotes.note_claim(Claim(b"car", 0, NOW + 300, 30), NOW)
    assert waits(quotes, NOW + 1200)[0] > 10 + 25
    history.end(VisitEnded(visit=f"at {NOW}", at=NOW + 1320, amount=10))
    assert (waits(quotes, NOW + 1320)[0], quotes.claims) == (0, [])
