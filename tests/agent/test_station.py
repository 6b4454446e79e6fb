import os

import pytest
from msgspec.structs import replace

from agent.inputs.events import VisitEnded, VisitStarted
from agent.station.forecast import in_whole_minutes, queued_waits
from agent.station.plan import SitePlan
from common.claims import Claim, decoy_claim, seal_claim
from common.crypto import oprf
from common.errors import InputError
from common.ledger.transactions import Revoke
from common.messages import ClaimBatch, Evaluations, Offer, QueryBatch, Receipts
from common.receipts import locks_on, open_receipt, visit_identifier
from common.site import Bank, Product
from tests.support.federation import NOON, Bench


@pytest.fixture
def station(founding):
    site = replace(founding.sites["station-1"], banks=(Bank(2, (Product("ccs2", 0.3, 50.0),)),))
    return Bench(founding, "station-1", site=site)


def next_offer(station):
    station.tick()
    return station.take(Offer)[-1]


def send_claim(station, to="station-1", token=None, service_min=30):
    claim = Claim(token or os.urandom(16), 0, station.now + 300, service_min)
    sealed = (seal_claim(station.founding.federation, to, claim), decoy_claim())
    station.receive("cloudlet-1", ClaimBatch("zone-1", sealed))


def test_the_forecast_is_first_come_first_served():
    claims = [Claim(b"", 0, 240, 10), Claim(b"", 0, 1800, 5)]
    # Ports free up at 6 and 12 minutes. The first claim takes the one from 6 to 16.
    assert list(in_whole_minutes(queued_waits(2, [360, 720], claims, 0))) == [6, 4, 8, 6, 4, 2]


def test_a_claim_changes_the_offer_only_when_it_fills_the_site_and_until_it_expires(station):
    quiet = next_offer(station)
    send_claim(station)
    send_claim(station, to="station-2")
    assert next_offer(station) == quiet
    send_claim(station)
    assert max(next_offer(station).banks[0].waits_min) == 30
    station.now += 300 + 60 + 600
    assert next_offer(station) == quiet


def test_a_claim_is_counted_once_and_ends_on_withdrawal_or_arrival(station):
    def claims():
        return station.core.status()["claims"]

    for token in (b"a" * 16, b"a" * 16, b"b" * 16):
        send_claim(station, token=token)
    assert claims() == 2
    send_claim(station, token=b"a" * 16, service_min=0)
    # The relay's shuffle can put a repeat after the withdrawal.
    send_claim(station, token=b"a" * 16)
    station.handle(VisitStarted(visit="walk-in", at=station.now))
    assert claims() == 1
    station.now += 300
    station.handle(VisitStarted(visit="claimant", at=station.now))
    assert claims() == 0


def test_a_claim_follows_its_bank_to_a_new_index_and_ends_with_it(station):
    rapid, slow = (Bank(1, (Product("ccs2", 0.3, kw),)) for kw in (50.0, 25.0))

    def waits_with(**banks):
        site = replace(station.site, banks=tuple(banks.values()))
        station.core.replan(SitePlan(site, points={point: at for at, point in enumerate(banks)}))
        return [max(bank.waits_min, default=0) for bank in next_offer(station).banks]

    assert waits_with(b=rapid) == [0]
    send_claim(station)
    assert waits_with(a=slow, b=rapid) == [0, 30]
    assert waits_with(a=slow) == [0]
    with pytest.raises(InputError, match="enrolled as charger"):
        waits_with(a=Bank(1, (Product("e10", 1.3),)))


def test_running_visits_make_a_wait_and_survive_a_restart(station):
    for name in "ab":
        station.handle(VisitStarted(visit=name, at=NOON))
    station.restart()
    assert next_offer(station).banks[0].waits_min[0] == 24
    station.handle(VisitEnded(visit="a", at=station.now, amount=0))
    assert next_offer(station).banks[0].waits_min == b""


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (VisitStarted(visit="x", at=NOON, bank=1), "no bank 1"),
        (VisitStarted(visit="x", at=NOON, point="7"), "no charge point '7'"),
        (VisitStarted(visit="x", at=NOON, product="e10"), "does not sell e10"),
        (VisitStarted(visit="x", at=NOON + 3600), "in the future"),
        (VisitEnded(visit="x", at=NOON, amount=1), "not running"),
        (VisitEnded(visit="a", at=NOON - 1, amount=1), "ends before it started"),
    ],
)
def test_a_bad_event_names_its_cause_and_changes_nothing(station, event, cause):
    station.handle(VisitStarted(visit="a", at=NOON))
    with pytest.raises(InputError, match=cause):
        station.handle(event)
    assert station.core.take_effects().writes == []


def test_receipts_are_padded_posted_once_and_withheld_where_ambiguous(founding, ledger, station):
    visits = {
        "alone": (NOON - 9000, 20.0),
        "twin": (NOON - 4000, 10.0),
        "other twin": (NOON - 4000, 10.0),
    }
    for name, (at, amount) in visits.items():
        station.handle(VisitStarted(visit=name, at=at))
        station.handle(VisitEnded(visit=name, at=at + 1800, amount=amount))
    # A clock that is wildly wrong for a moment must cost no visits.
    station.now = founding.federation.schedule.opens_at(50)
    station.tick()
    station.take(Receipts)
    ledger.open_round(0)
    station.now = ledger.now
    ledger.feed(station)
    station.tick(3)
    (part,) = station.take(Receipts)
    assert len(part.sealed) == 8
    key, locks = founding.identities["station-1"].alignment_key, locks_on(part.sealed, 0)
    outputs = {
        name: oprf.evaluate_directly(key, visit_identifier("station-1", *v))
        for name, v in visits.items()
    }
    assert [name for name, output in outputs.items() if open_receipt(locks, output, 0)] == ["alone"]


def test_a_bad_point_spoils_nothing_else_and_a_cloudlets_queries_are_capped(
    founding, ledger, station
):
    ledger.open_round(0)
    ledger.feed(station)
    good = oprf.padding_point()
    everyone = QueryBatch("zone-1", 0, "a" * 32, bytes(32) + good * (30 * 10 - 1))
    for _ in range(3):
        station.receive("cloudlet-1", everyone)
    station.receive("cloudlet-4", everyone)
    first, _ = station.take(Evaluations)
    assert first.answers[0][:64] == bytes(32) + oprf.evaluate(
        founding.identities["station-1"].alignment_key, good
    )
    assert station.core.dropped == {"over_quota": 1, "unexpected": 1}


def test_receipts_wait_for_a_quorums_heartbeats_and_are_posted_again_under_a_new_key(
    ledger, station
):
    def posted():
        station.tick(2)
        return [(part.round, part.epoch) for part in station.take(Receipts)]

    ledger.open_round(0)
    station.now = ledger.now
    station.receive("cloudlet-1", ledger.reply_to(station, beating=["cloudlet-1", "cloudlet-2"]))
    assert posted() == []
    ledger.feed(station)
    assert posted() == [(0, 1)]
    ledger.deal(*ledger.federation.roster.validators)
    ledger.open_round(1)
    ledger.feed(station)
    assert sorted(posted()) == [(0, 2), (1, 2)]


def test_a_station_that_reads_of_its_revocation_falls_silent(ledger, station):
    ledger.add(Revoke("station-1"))
    ledger.feed(station)
    station.tick(2)
    assert (station.take(Offer), station.core.status()["zone"]) == ([], None)
