"""An agent believes of the ledger only what follows from its genesis block."""

import msgspec
import pytest
from msgspec.structs import replace

from agent.light_client import news_delay_s
from common.ledger.blocks import Commit
from common.ledger.messages import Notice, SyncRequest
from common.ledger.proofs import Checkpoint
from common.ledger.transactions import Revoke, RollBack
from tests.support.federation import Bench
from tests.support.ledger import Ledger, a_model


@pytest.fixture
def car(ledger):
    return ledger.bench("vehicle-01")


def test_a_large_fleet_spreads_its_requests_after_a_notice(ledger, car, monkeypatch):
    assert {news_delay_s(99) for _ in range(50)} == {0}
    assert 30 < max(news_delay_s(40_000) for _ in range(200)) <= 60
    monkeypatch.setattr("agent.light_client.news_delay_s", lambda _: 8.0)
    ledger.feed(car)
    car.packets.clear()
    for cloudlet in ("cloudlet-1", "cloudlet-2"):
        car.receive(cloudlet, Notice(ledger.chain.height + 1))
    car.wait(7)
    assert car.take(SyncRequest) == []
    car.wait(1.5)
    assert len(car.take(SyncRequest)) == 1


def with_head(reply, **changes):
    return replace(
        reply, checkpoints=(*reply.checkpoints[:-1], replace(reply.checkpoints[-1], **changes))
    )


def test_a_model_is_used_only_with_a_valid_proof(ledger, car):
    ledger.learn(0, 0.1)
    good, head = ledger.reply_to(car), ledger.chain.head
    signatures = head.commit.signatures
    liar = Ledger(ledger.founding)
    liar.learn(0, 9.0)
    lie, zone = liar.reply_to(car), ledger.federation.zone["zone-1"]
    forgeries = {
        "no header": replace(lie, checkpoints=()),
        "two signatures": with_head(
            lie, commit=liar.finalise(liar.chain.head.block, ["cloudlet-1", "cloudlet-2"]).commit
        ),
        "one signature three times": with_head(
            lie,
            commit=Commit(
                0, dict.fromkeys(signatures, liar.chain.head.commit.signatures["cloudlet-1"])
            ),
        ),
        "cars' signatures": with_head(
            lie,
            commit=liar.finalise(
                liar.chain.head.block, ["vehicle-01", "vehicle-02", "vehicle-03"]
            ).commit,
        ),
        "another block's signatures": with_head(lie, commit=head.commit),
        "another state": replace(lie, checkpoints=good.checkpoints),
        "a station left out": replace(good, zones=(replace(zone, enrolled=zone.enrolled[1:]),)),
        "a change left out": replace(good, progress=None),
        "another roster": with_head(good, roster=replace(ledger.federation.roster, removed=("x",))),
        "other weights": replace(
            good, model=msgspec.msgpack.encode(a_model(ledger.federation, 0, 9.0))
        ),
    }
    for name, forgery in forgeries.items():
        car.receive("cloudlet-1", forgery)
        assert car.core.models.model is None, name
    ledger.feed(car)
    car.restart()
    assert car.core.models.theta == pytest.approx(0.1)


def test_the_last_good_model_serves_until_the_next_comes_and_after_a_rollback(ledger, car):
    ledger.learn(0, 0.1)
    ledger.feed(car)
    ledger.learn(1, 0.2)
    car.receive("cloudlet-1", replace(ledger.reply_to(car), model=None))
    assert car.core.models.round == 0
    car.wait(3)
    assert car.take(SyncRequest), "it goes on asking for the model"
    ledger.feed(car)
    assert car.core.models.theta == pytest.approx(0.2)

    ledger.add(RollBack(ledger.federation.progress.models[-1]))
    car.restart()
    reply = ledger.reply_to(car)
    assert reply.model is None
    car.receive("cloudlet-1", reply)
    assert car.core.models.theta == pytest.approx(0.1)
    ledger.add(RollBack(ledger.federation.progress.models[-1]))
    ledger.feed(car)
    assert car.core.models.model is None


def test_it_follows_the_cloudlets_until_no_founder_is_left(ledger, car):
    founders, newcomers = list(ledger.federation.roster.validators), [f"edge-{n}" for n in range(4)]
    for cloudlet in newcomers:
        ledger.join(cloudlet)
    ledger.deal(*newcomers)
    ledger.add(*map(Revoke, founders))
    ledger.learn(0, 0.1)
    reply = ledger.reply_to(car)
    car.founding = ledger.founding
    car.receive("edge-0", replace(reply, checkpoints=reply.checkpoints[1:]))
    assert car.core.ledger.head.height == 0
    car.receive("edge-0", reply)
    car.restart()
    assert (list(car.federation.roster.validators), car.core.models.round) == (newcomers, 0)
    assert car.federation.committee == ledger.federation.committee


def test_an_old_rosters_quorum_is_not_enough_once_the_roster_has_grown(ledger, car):
    for number in range(3):
        ledger.join(f"edge-{number}")
    ledger.learn(0, 9.0)
    reply, founders = ledger.reply_to(car), ["cloudlet-1", "cloudlet-2", "cloudlet-3"]
    undecided = ledger.finalise(ledger.chain.head.block, founders)
    shortcut = Checkpoint(undecided.header, undecided.commit, ledger.federation.roster)
    car.receive("cloudlet-1", replace(reply, checkpoints=(shortcut,)))
    assert (car.core.models.model, car.core.dropped) == (None, {"forged": 1})


def test_a_view_is_fresh_only_with_a_quorums_recent_heartbeats_for_no_later_block(ledger, car):
    stale = ledger.reply_to(car)
    car.now += 121
    ledger.add(Revoke("station-1"))
    ahead = ledger.reply_to(car)
    for reply in (
        stale,
        replace(stale, heartbeats=ahead.heartbeats),
        replace(ahead, heartbeats=ahead.heartbeats[:2] * 2),
    ):
        car.receive("cloudlet-1", reply)
        assert not car.core.ledger.require_fresh()
    car.receive("cloudlet-1", ahead)
    assert car.core.ledger.require_fresh()


def test_it_asks_when_told_of_a_change_and_backs_off_when_nobody_answers(founding, ledger, car):
    car.tick(30)
    assert car.take(SyncRequest) == []
    car.receive("cloudlet-3", Notice(10**9))
    car.wait(600)
    assert [request.cloudlet for request in car.take(SyncRequest)] == ["cloudlet-3"]

    unanswered = Bench(founding, "vehicle-02")
    unanswered.wait(3600)
    asked = [request.cloudlet for request in unanswered.take(SyncRequest)]
    assert 30 < len(asked) < 70
    assert "any" in asked
    assert unanswered.core.context.wants_another_broker


def test_a_reply_holds_only_what_has_changed(ledger, car):
    ledger.add(*(ledger.token(f"van-{number}")() for number in range(50)))
    assert len(msgspec.msgpack.encode(replace(ledger.reply_to(car), heartbeats=()))) < 800
    assert ledger.chain.changed_at["anything"] == 0


def test_one_cloudlets_word_that_nothing_is_new_is_not_enough(founding, ledger):
    car = Bench(founding, "vehicle-02")
    for _ in range(5):
        car.receive("cloudlet-1", ledger.reply_to(car, beating=["cloudlet-1"]))
        car.wait(60)
    assert all(request.wants_heartbeats for request in car.take(SyncRequest))
    assert car.core.context.wants_another_broker
    ledger.feed(car)
    car.wait(600)
    assert car.take(SyncRequest) == []
