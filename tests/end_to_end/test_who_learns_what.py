"""Every byte that crosses the broker in a full run, held against the table in docs/privacy.md."""

import asyncio
import re
import struct
from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest

from agent.inputs.events import ClaimStation, Reading
from cloudlet.chain.store import read_ledger
from common import wire
from common.claims import open_claim
from common.crypto import threshold
from common.kinds import MESSAGE_KINDS
from common.ledger.transactions import OpenRound
from common.messages import ClaimBatch, Claims, Query, QueryBatch, Receipts, Shares, Upload
from common.receipts import visit_identifier
from firmware_sim.broker import embedded_broker
from firmware_sim.town import CENTRE, generate_town
from tests.support.federation import running_fleet, small_founding
from tests.support.tap import publishes, tapped

TOWN = generate_town(seed=5, days=7, cars=6, chargers=24, forecourts=12)
# With more digits than an offer's scores, which could otherwise equal one by chance.
READING = Reading(
    latitude=CENTRE[0] + 0.00123,
    longitude=CENTRE[1],
    charge_level=0.234567891,
    fuel_level=0.345678912,
    battery_health=0.912345678,
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    founding = small_founding(TOWN)

    async def record():
        async with (
            embedded_broker() as broker,
            tapped(broker) as (tap, connections),
            running_fleet(founding, tap, tmp_path_factory.mktemp("run"), TOWN) as fleet,
        ):
            await fleet.upload(0)
            await fleet.open_round(0)
            fleet.jump_to(fleet.stage.now + 12 * 3600)
            for car in (0, 2):
                chosen = (await fleet.ranked_list(car, READING)).ranked[car].station_id
                fleet.stage.shells[f"vehicle-{car + 1}"].handle(ClaimStation(station=chosen))
            for _ in range(2):
                await fleet.stage.tick()
        return connections, fleet

    connections, fleet = asyncio.run(record())
    federation = founding.federation
    # Every payload must decode strictly and verify, so none has room for anything unlisted.
    said = [
        wire.verify(federation, MESSAGE_KINDS[wire.kind_of(topic)], payload)
        for connection in connections
        for topic, payload in publishes(connection.sent)
    ]
    return SimpleNamespace(
        founding=founding,
        federation=federation,
        fleet=fleet,
        said=said,
        everything=b"".join(each.sent + each.received for each in connections),
        of=lambda role: [each for each in connections if each.member.startswith(role)],
        all=lambda kind: [each for each in said if type(each.message) is kind],
    )


def is_on_the_wire(run, number):
    spellings = [struct.pack(">d", number), struct.pack("<d", number), repr(number).encode()]
    return any(spelling in run.everything for spelling in spellings)


def test_no_position_charge_level_or_visit_crosses_in_the_clear(run):
    assert is_on_the_wire(run, TOWN.sites[0].latitude), "the search finds what is public"
    private = [
        READING.latitude,
        READING.longitude,
        READING.charge_level,
        READING.fuel_level,
        READING.battery_health,
    ]
    visits = [
        visit
        for visit in TOWN.visits
        if visit.car is not None and visit.ended_at < TOWN.learn_until
    ]
    for visit in visits:
        stored, started_at = (
            visit.amount * visit.delivered_share,
            visit.started_at + visit.clock_offset_s,
        )
        private += [
            visit.started_at,
            started_at,
            visit.ended_at,
            visit.amount,
            stored,
            visit.charge_level,
        ]
        assert (
            visit_identifier(list(run.founding.sites)[visit.site], started_at, stored)
            not in run.everything
        )
    assert len(visits) > 40
    assert [number for number in private if number and is_on_the_wire(run, number)] == []


def test_no_secret_key_crosses(run):
    for identity in run.founding.identities.values():
        dealt = run.federation.committee.secrets_of(identity)
        secrets = [
            identity.signing_seed,
            identity.sealing_seed,
            identity.alignment_key,
            *((*dealt.pieces.values(), dealt.issuer.key) if dealt else ()),
        ]
        assert not any(secret in run.everything for secret in secrets)


def test_a_car_says_only_its_zones_and_opaque_blocks_of_fixed_size(run):
    allowed = {
        "claims": {"zone", "cloudlet", "wrapped"},
        "query": {"zone", "cloudlet", "round", "reply_to", "points"},
        "upload": {"round", "epoch", "ciphertexts", "battery"},
        "list-request": {"zone", "cloudlet", "reply_to"},
        "cohort-request": {"round", "cloudlet", "digest"},
        "sync-request": {"cloudlet", "after", "models", "wants_heartbeats"},
    }
    from_cars = [each for each in run.said if each.sender.startswith("vehicle")]
    assert all(
        set(each.message.__struct_fields__) == allowed[each.message.KIND] for each in from_cars
    )
    sizes = Counter((each.message.KIND, len(each.payload)) for each in from_cars)
    assert Counter(kind for kind, _ in sizes).items() >= {
        ("claims", 1),
        ("query", 1),
        ("upload", 1),
    }
    assert len({car.learner.rounds["0"].visits for car in run.fleet.vehicles}) > 1


def test_no_message_names_both_a_car_and_a_station(run):
    named = [
        set(re.findall(rb"(vehicle|station)-\d", s.topic.encode() + s.payload)) for s in run.said
    ]
    assert {frozenset(each) for each in named} == {
        frozenset(),
        frozenset([b"vehicle"]),
        frozenset([b"station"]),
    }


def test_a_car_never_singles_out_a_station_and_fetches_whole_zones(run):
    assert len(run.federation.zone) > 1
    for car in run.of("vehicle"):
        assert not re.search(rb"station-|Charging site|Forecourt", car.sent)
        shelves = [topic for topic in car.subscriptions() if wire.kind_of(topic) == "receipts"]
        assert shelves
        assert all(re.search(r"/receipts/zone-\d+/0/#$", topic) for topic in shelves)
        fetched = {
            topic.split("/")[5]
            for topic, _ in publishes(car.received)
            if wire.kind_of(topic) == "receipts"
        }
        assert fetched == {
            s for topic in shelves for s in run.federation.zone[topic.split("/")[3]].stations
        }


def test_a_station_hears_only_nameless_batches_and_the_ledger(run):
    nonces = [query.message.reply_to.encode() for query in run.all(Query)]
    for station in run.of("station"):
        assert not any(name in station.received for name in (b"vehicle", *nonces))
        assert {wire.kind_of(t) for t, _ in publishes(station.received)} == {
            "claim-batch",
            "query-batch",
            "notice",
            "sync",
        }
    assert all(len(batch.message.points) % (30 * 32) == 0 for batch in run.all(QueryBatch))


def test_a_car_hears_nothing_of_other_cars_and_opens_only_its_own_receipts(run):
    for car in run.of("vehicle"):
        assert set(re.findall(rb"vehicle-\d", car.received)) == {car.member.encode()}
    for number, car in enumerate(run.fleet.vehicles):
        made = sum(
            visit.car == number and visit.ended_at < TOWN.learn_until for visit in TOWN.visits
        )
        assert car.learner.rounds["0"].visits == made
    parts = [each.message for each in run.all(Receipts)]
    assert all(len(part.sealed) % 8 == 0 for part in parts)
    counts = Counter(b"".join(sealed for part in parts for sealed in part.sealed))
    expected = counts.total() / 256
    # Chi-squared with 255 degrees of freedom: random bytes pass 450 once in 1e12 runs.
    assert sum((counts[byte] - expected) ** 2 / expected for byte in range(256)) < 450


def test_a_claim_goes_to_every_zone_alike_and_only_its_station_can_read_it(run):
    zones_by_car = {}
    for claims in run.all(Claims):
        zones_by_car.setdefault(claims.sender, Counter())[claims.message.zone] += 1
    assert all(len(zones) > 1 and len(set(zones.values())) == 1 for zones in zones_by_car.values())
    opened = {
        (member, claim.token)
        for batch in run.all(ClaimBatch)
        for sealed in batch.message.sealed
        for member, identity in run.founding.identities.items()
        if (claim := open_claim(run.federation, identity.sealing_key, sealed))
    }
    assert sorted(member[:7] for member, _ in opened) == ["station"] * 2
    signed_by_cars = b"".join(claims.payload for claims in run.all(Claims))
    assert not any(
        s in signed_by_cars for batch in run.all(ClaimBatch) for s in batch.message.sealed
    )


def test_the_committees_answers_open_the_cohorts_product_and_no_single_upload(run):
    committee, layout = run.federation.committee, run.federation.layout
    assert sorted({each.sender for each in run.all(Shares)}) == list(committee.members)
    answers = {each.sender: each.message.pieces for each in run.all(Shares)}
    roots = threshold.combine(layout.key, committee.members, committee.faults, answers)
    uploads = [
        layout.key.decode(each.message.ciphertexts, layout.ciphertext_count)
        for each in run.all(Upload)
    ]
    threshold.decrypt(layout.key, layout.add(uploads)[0], roots[0])
    for part in [*uploads, layout.add(uploads[1:])]:
        with pytest.raises(ValueError, match="does not open"):
            threshold.decrypt(layout.key, part[0], roots[0])


def test_a_cloudlet_stores_nothing_that_names_a_station(run):
    for cloudlet in run.federation.roster.cloudlet:
        stored = run.fleet.stage.state_file(cloudlet).read_bytes()
        assert b"queries" in stored
        assert b"station-" not in stored
        assert msgspec.msgpack.encode(READING.latitude) not in stored


def test_the_ledger_holds_rounds_hashes_and_the_model_and_names_no_car_after_genesis(run):
    chain = run.fleet.cloudlets[0].chain
    with read_ledger(run.fleet.stage.ledger_file("cloudlet-1")) as store:
        _, *blocks = store
    opening, cohort, model = (each for final in blocks for each in final.block.transactions)
    assert opening.action() == OpenRound(0, 1, 5)
    assert cohort.annex == b"".join(sorted({each.digest for each in run.all(Upload)}))
    assert model.annex == msgspec.msgpack.encode(chain.model)
    assert not re.search(rb"vehicle-|station-|zone-", msgspec.msgpack.encode(blocks))
