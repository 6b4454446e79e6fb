from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pytest
from msgspec import structs

from agent.audit.checks import Fault
from agent.audit.gate import BlockedError
from agent.config import PrivacyDemands
from agent.inputs.events import AskAuditLog, ClearAudit
from agent.vehicle import draft as drafting
from common.context import Cleared
from common.crypto.noise import standard_normal
from common.crypto.paillier import encryptor_for
from common.messages import AuditAnswer, AuditClear, Receipts, Upload
from tests.support.federation import Bench, signed


@pytest.fixture
def car(ledger):
    ledger.open_round(0)
    return ledger.bench("vehicle-01")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda z: 0 * z,
        lambda z: 0.96 * z,
        lambda z: 1.05 * z,
        lambda z: z + 0.07,
        lambda z: z[:1000],
    ],
    ids=["none", "short", "excess", "offset", "too few"],
)
def test_bad_noise_sends_nothing_until_an_operator_clears_it(ledger, car, spoil):
    car.core.learner.draft = partial(
        drafting.draft_upload, source=lambda count: spoil(standard_normal(count))
    )
    car.tick(2)
    assert car.packets == []
    car.restart()
    ledger.feed(car)
    car.tick(2)
    assert car.packets == []
    assert "noise" in car.core.status()["audit"]["failure"]
    car.handle(ClearAudit())
    car.tick(2)
    assert len(car.take(Upload)) == 1


@pytest.mark.parametrize(
    ("rows", "fault"),
    [(np.full((1, 8), 23_171), "clip norm"), (np.zeros((31, 8), dtype=np.int64), "more visits")],
)
def test_the_gate_measures_the_rows_itself(founding, car, rows, fault):
    def release(rows):
        draft = drafting.draft_upload(founding.federation, 0, [], {})
        car.core.gate.release_upload(replace(draft, rows=rows))

    release(np.full((1, 8), 23_170))
    with pytest.raises(BlockedError, match=fault):
        release(rows)


def test_the_slots_get_the_promised_noise_even_if_one_part_of_the_draw_lacks_it(car):
    federation, added = car.federation, []
    for _ in range(20):
        draft = drafting.draft_upload(federation, 0, [], {})
        draft.draw[:300] *= 0.1
        slots = car.core.gate.noised(draft)
        added.append(slots / federation.layout.slot_deviations(federation.share_deviation))
    assert np.std(added) == pytest.approx(1, abs=0.05)


def test_a_seed_is_known_again_after_a_restart_however_many_rounds_came_between(car):
    def seeded_drafts():
        source = np.random.default_rng(1).standard_normal
        while True:
            yield drafting.draft_upload(car.federation, 0, [], {}, source)

    for draft in islice(seeded_drafts(), 40):
        car.core.gate.noised(draft)
    car.handle(AskAuditLog())
    car.restart()
    with pytest.raises(BlockedError, match="an earlier update"):
        car.core.gate.noised(next(seeded_drafts()))


def test_a_station_posts_its_receipts_again_once_it_is_cleared(ledger):
    ledger.open_round(0)
    station = ledger.bench("station-1")
    station.tick(2)
    assert len(station.take(Receipts)) == 1
    station.core.gate.verdicts.failed("gate", Fault("bytes", "changed"))
    station.tick(2)
    assert (station.take(Receipts), station.core.context.retained_packets()) == ([], [])
    station.handle(ClearAudit())
    station.tick(2)
    assert len(station.take(Receipts)) == 1


def test_a_stations_unclipped_row_is_blocked(founding):
    gate, layout = Bench(founding, "station-1").core.gate, founding.federation.layout
    with pytest.raises(BlockedError, match="clip norm"):
        gate.seal_receipt(layout, "charger", np.full(9, 2**15), encryptor_for(layout.key, 1), [], 0)


@pytest.mark.parametrize(
    "stricter", [{"epsilon": 3.9}, {"delta": 1e-7}, {"min_cohort": 6}, {"max_visits": 29}]
)
def test_a_round_that_promises_less_than_the_config_is_refused_without_latching(ledger, stricter):
    demands = structs.replace(PrivacyDemands(), **stricter)
    ledger.open_round(0)
    car = ledger.bench("vehicle-01", demands=demands)
    car.tick(3)
    assert car.packets == []
    assert car.core.gate.refusal
    assert car.core.gate.failure is None
    assert [(each.outcome, each.check) for each in car.handle(AskAuditLog()).verdicts] == [
        ("refused", "terms")
    ]


def test_the_uplink_takes_nothing_private_but_from_the_gate(car):
    context, upload = car.core.context, Upload(0, 1, b"plain")
    for way in (context.send, context.keep):
        with pytest.raises(TypeError, match="only the audit gate"):
            way(upload)
    context.keep(Cleared(upload))
    context.send_kept(Upload)
    assert (context.packets, list(context.outbox)) == ([], [])
    assert car.core.gate.verdicts.failure.check == "bytes"


def test_an_upload_that_has_rotted_on_disk_never_leaves(ledger, car):
    while not any(write.table == "outbox" for write in car.stored):
        car.tick()
    assert car.take(Upload) == []
    car.stored = [
        w._replace(value=w.value[:-9] + bytes(9)) if w.table == "outbox" else w for w in car.stored
    ]
    car.restart()
    ledger.feed(car)
    car.tick(3)
    assert (car.take(Upload), car.core.gate.verdicts.failure.check) == ([], "bytes")


def test_receipts_that_the_gate_did_not_seal_are_blocked(founding):
    gate = Bench(founding, "station-1").core.gate
    with pytest.raises(BlockedError, match="not what was audited"):
        gate.release_receipts(0, [Receipts(0, 1, "zone-1", 0, 1, (b"a row",))])


def test_verdicts_outlast_a_restart_and_are_bounded(car, monkeypatch):
    car.tick(3)
    car.core.gate.verdicts.failed("upload", Fault("size", "too small"))
    car.handle(ClearAudit())
    car.restart()
    log = car.handle(AskAuditLog())
    assert [each.outcome for each in log.verdicts] == ["passed", "failed", "cleared"]
    assert (log.failure, log.visits.uploads) == (None, 1)
    monkeypatch.setattr("agent.audit.verdicts.KEPT_VERDICTS", 3)
    car.core.gate.verdicts.passed("upload", "the last")
    assert [each.outcome for each in car.core.gate.verdicts.all()] == [
        "failed",
        "cleared",
        "passed",
    ]


@pytest.mark.parametrize("member", ["vehicle-01", "station-1"])
def test_only_the_operator_clears_from_afar_and_one_command_clears_one_failure(founding, member):
    device = Bench(founding, member)
    verdicts, order = device.core.gate.verdicts, AuditClear(member, "a" * 32)
    verdicts.failed("upload", Fault("size", "too small"))
    device.receive("cloudlet-1", order)
    device.tick()
    verdicts.clear("a test")
    verdicts.failed("upload", Fault("size", "too small"))
    device.deliver(*signed(founding, "operator", order, device.now - 1))
    device.receive("operator", AuditClear("vehicle-02", "a" * 32))
    assert verdicts.failure is not None
    device.deliver(*(first := signed(founding, "operator", order, device.now + 1)))
    assert (verdicts.failure, device.take(AuditAnswer)[0].check) == (None, "size")

    verdicts.failed("upload", Fault("shape", "not Gaussian"))
    device.now += 2
    device.receive("operator", order)
    device.restart()
    device.deliver(*first)
    assert device.core.gate.failure == "not Gaussian"
    device.receive("operator", AuditClear(member, "b" * 32))
    assert device.core.gate.failure is None
