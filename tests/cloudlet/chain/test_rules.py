"""What the ledger refuses, even with every cloudlet's signature."""

import re
from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from cloudlet.broker.files import access_list
from cloudlet.chain import round_rules, rules
from cloudlet.chain.chain import BadBlockError, Chain
from cloudletchain.operator.desk import expiry_of_orders
from common.identity import Identity
from common.ledger import transactions as acts
from common.ledger.blocks import Block, miner_order, tree_of
from common.ledger.transactions import RefusedError, Transaction
from common.members import Place
from common.model.published import model_digest
from common.zoning import plan_zones
from tests.support.ledger import a_model


def refusal(ledger, transaction):
    if not isinstance(transaction, Transaction):
        transaction = ledger.sign(transaction)
    federation, action = ledger.federation, transaction.action()
    try:
        round_rules.require_annex(federation, action, transaction.annex)
        rules.require_authority(federation, transaction, action)
        rules.Draft(federation, ledger.now).apply(action)
    except RefusedError as error:
        return str(error)
    return ""


def test_a_token_works_once_for_its_own_id_and_until_it_expires(ledger):
    token, late = ledger.token("van-1"), ledger.token("van-2", lifetime_s=60)
    assert "another id" in refusal(ledger, token(Identity.generate("van-9")))
    assert "not from this federation's operator" in refusal(
        ledger, ledger.token("van-3", by="cloudlet-1")()
    )
    stolen = replace(token().action(), member=Identity.generate("van-1").public)
    assert "token is wrong" in refusal(
        ledger, replace(ledger.sign(stolen), signature=token().signature)
    )
    twice = ledger.chain.mine([token(), token(Identity.generate("van-1"))], 0, ledger.now)
    assert len(twice.transactions) == 1
    ledger.add(token())
    assert "works once" in refusal(ledger, token(Identity.generate("van-1")))
    ledger.now += 61
    assert "expired" in refusal(ledger, late())


@pytest.mark.parametrize("taken", ["station-1", "cloudlet-1", "operator", "guest", "any"])
def test_no_token_gives_an_id_that_is_in_use_or_reserved(ledger, taken):
    assert taken in refusal(ledger, ledger.token(taken)(Identity.generate(taken)))


def test_revoking_is_for_good_cancels_a_token_and_takes_the_operator(ledger):
    unused = ledger.token("van-1")
    assert "operator did not sign" in refusal(
        ledger, ledger.sign(acts.Revoke("van-1"), "cloudlet-1")
    )
    ledger.add(acts.Revoke("van-1"), acts.Revoke("vehicle-01"), acts.Revoke("station-1"))
    assert [ledger.federation.member(each) for each in ("vehicle-01", "station-1")] == [None, None]
    for again in (unused(), ledger.token("vehicle-01")(), acts.Revoke("van-1")):
        assert "never used again" in refusal(ledger, again)


def test_a_station_enrols_only_onto_its_site_and_with_a_usable_key(ledger):
    token, place = ledger.token("station-7", "station"), Place("station-7", "fuel", 56.4, -3.0)
    assert "no site" in refusal(ledger, token())
    added = acts.AddSites((place,), plan_zones(ledger.federation.atlas, [place]))
    assert "zones have changed" in refusal(ledger, replace(added, zones=()))
    ledger.add(added)
    assert refusal(ledger, added)
    assert refusal(ledger, ledger.token("station-7", "vehicle")())
    low_order = replace(Identity.generate("station-7").public, sealing_key=bytes(32))
    assert "sealing key" in refusal(ledger, token(SimpleNamespace(public=low_order)))
    ledger.add(token())
    assert ledger.federation.station["station-7"].kind == "fuel"


def test_a_cloudlet_counts_only_once_it_has_registered_itself(ledger):
    ledger.add(ledger.token("edge", "cloudlet", "edge.example.org:8883")())
    assert ledger.federation.roster.quorum == 3
    assert "not signed by an enrolled cloudlet" in refusal(ledger, acts.Register("edge"))
    ledger.add(ledger.sign(acts.Register("edge"), by="edge"))
    assert ledger.federation.roster.quorum == 4
    ledger.add(acts.Revoke("cloudlet-1"))
    assert "deal a new one first" in refusal(ledger, acts.Revoke("cloudlet-2"))
    ledger.deal("cloudlet-2", "cloudlet-3", "cloudlet-4", "edge")
    assert "next key epoch" in refusal(ledger, *ledger.chain.head.block.transactions)
    assert refusal(ledger, acts.Revoke("cloudlet-2")) == ""


def test_a_round_has_one_opening_one_cohort_and_one_model_in_that_order(ledger):
    model, opening = ledger.model(a_model(ledger.federation, 0, 0.1)), acts.OpenRound(0, 1, 5)
    assert "no such round" in refusal(ledger, Transaction.unsigned(opening))
    ledger.now = ledger.federation.schedule.opens_at(0)
    assert "no such round" in refusal(ledger, Transaction.unsigned(replace(opening, min_cohort=50)))
    ledger.open_round(0)
    opened_at, cohort = ledger.now, ledger.cohort(strangers=5)
    assert "no cohort" in refusal(ledger, model)
    assert "not the cohort's" in refusal(ledger, replace(cohort, annex=cohort.annex[32:]))
    assert "not the cohort's" in refusal(ledger, ledger.cohort([bytes(32)] * 5))
    assert ledger.chain.mine([cohort], 0, opened_at + 3600) is None
    ledger.add(cohort)
    assert "has its cohort" in refusal(ledger, ledger.cohort(strangers=6))
    assert "match its hash" in refusal(ledger, replace(model, annex=model.annex + b"\0"))
    ledger.add(model)
    assert "not under way" in refusal(ledger, model)


@pytest.mark.parametrize("ending", ["too few cars", "expiry"])
def test_a_round_that_has_ended_gets_no_cohort_and_no_model(ledger, ending):
    ledger.open_round(0)
    cohort = ledger.cohort(strangers=5)
    ledger.add(ledger.cohort(strangers=4)) if ending == "too few cars" else ledger.open_round(1)
    for late in (cohort, ledger.model(a_model(ledger.federation, 0, 0.1))):
        assert "not under way" in refusal(ledger, late)


def test_the_smallest_cohort_is_half_the_expected_turnout_and_falls_by_halves(ledger):
    ledger.add(*(ledger.token(f"van-{number}")() for number in range(190)))
    smallest = []
    for number, turnout in enumerate([160, 0, 0, 200, 200]):
        ledger.open_round(number)
        smallest.append(ledger.federation.progress.round.min_cohort)
        ledger.add(ledger.cohort(strangers=turnout))
    assert smallest == [100, 80, 40, 20, 100]


def test_each_way_of_breaking_a_block_is_named(ledger):
    ledger.add(acts.Revoke("vehicle-01"))
    good = ledger.chain.mine([ledger.sign(acts.Revoke("vehicle-02"))], 0, ledger.now)
    forged = (ledger.sign(acts.Revoke("vehicle-02"), by="cloudlet-1"),)

    def remined(transactions=good.transactions, has_work=True, **changes):
        headers = (replace(good.header, nonce=nonce, **changes) for nonce in range(10**6))
        return Block(next(h for h in headers if h.shows_work(8) == has_work), transactions)

    broken = [
        ("does not follow", remined(previous=bytes(32))),
        ("does not follow", remined(time_ms=0)),
        ("miner's turn", remined(miner=ledger.chain.miner_of(1))),
        ("proof of work", remined(has_work=False)),
        ("match its root", remined(forged)),
        ("operator did not sign", remined(forged, root=tree_of(forged).root)),
        ("empty", remined((), size=0, root=tree_of(()).root)),
        ("annex", remined((replace(good.transactions[0], annex=b"x"),))),
        ("state", remined(state=bytes(32))),
    ]
    for cause, block in broken:
        with pytest.raises(BadBlockError, match=f"block 2: .*{cause}"):
            ledger.chain.append(ledger.finalise(block))
    with pytest.raises(BadBlockError, match="2 signed it, and it takes 3"):
        ledger.chain.append(ledger.finalise(good, ["cloudlet-1", "cloudlet-2"]))
    ledger.chain.append(ledger.finalise(good))
    ledger.blocks += ledger.chain.take_unsaved()
    assert Chain(ledger.founding.genesis, ledger.blocks).federation == ledger.federation


def test_every_cloudlet_mines_first_about_as_often(founding):
    orders = [miner_order("f" * 64, height, founding.federation.roster) for height in range(2000)]
    assert len({tuple(order) for order in orders}) == 24
    assert all(420 < count < 580 for count in Counter(order[0] for order in orders).values())


def padded(encoded_map):
    """The same record, with its first entry twice."""
    entries = msgspec.msgpack.decode(encoded_map)
    first = msgspec.msgpack.encode(dict([next(iter(entries.items()))]))[1:]
    return bytes([encoded_map[0] + 1]) + encoded_map[1:] + first


def test_a_miner_cannot_pad_what_nobody_signs(ledger):
    ledger.open_round(0)
    cohort = ledger.cohort(strangers=5)
    assert "padded" in refusal(ledger, replace(cohort, body=padded(cohort.body)))
    too_many = ledger.federation.terms.max_cohort + 1
    assert "too large" in refusal(ledger, replace(cohort, annex=bytes(32 * too_many)))
    ledger.add(cohort)
    annex = padded(ledger.model(a_model(ledger.federation, 0, 0.1)).annex)
    model = Transaction.unsigned(acts.PublishModel(0, model_digest(annex)), annex)
    assert "padded" in refusal(ledger, model)


def test_an_operators_order_expires_in_the_pool_and_in_a_block(ledger):
    order = ledger.sign(acts.Revoke("vehicle-01", expires_at=ledger.now + 60))
    cloudlet = ledger.bench("cloudlet-1")
    cloudlet.core.pool.add(order)
    cloudlet.tick(5)
    assert len(cloudlet.core.pool) == 1
    cloudlet.tick(5)
    assert len(cloudlet.core.pool) == 0
    assert refusal(ledger, order) == ""
    ledger.now += 61
    assert "has expired" in refusal(ledger, order)


def test_an_order_can_be_mined_after_clocks_have_been_a_day_ahead(ledger):
    true_time, ledger.now = ledger.now, ledger.now + 86_400
    ledger.add(acts.Revoke("vehicle-01"))
    ledger.now = true_time
    ledger.add(acts.Revoke("vehicle-02", expires_at=expiry_of_orders(ledger.chain, true_time)))
    assert "vehicle-02" not in ledger.federation.vehicles


def test_a_broker_denies_the_revoked_only_while_their_certificates_may_be_good(ledger):
    def denied():
        return set(re.findall(r"user (\S+)\ntopic deny #", access_list(ledger.federation, ())))

    lifetime_s = ledger.federation.certificate_lifetime_s
    ledger.add(acts.Revoke("vehicle-01"))
    ledger.now += 2 * lifetime_s - 1
    ledger.add(acts.Revoke("vehicle-02"))
    assert denied() == {"vehicle-01", "vehicle-02"}
    ledger.now += 2
    ledger.add(ledger.token("van-1")())
    assert denied() == {"vehicle-02"}
    assert "has been revoked" in refusal(ledger, ledger.token("vehicle-01")())
