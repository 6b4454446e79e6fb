import msgspec
import pytest

from cloudlet.chain import round_rules, rules
from common.battery import training_terms
from common.battery.health import shipped_health_model
from common.battery.windows import SMALL
from common.ledger.transactions import PublishBattery, PublishModel, RefusedError, RollBack
from common.messages import MaskedUpdate, Upload, UploadStored
from common.model.published import model_digest

MODEL = shipped_health_model()


def apply(ledger, action):
    rules.Draft(ledger.federation, ledger.now).apply(action)


def test_a_start_cannot_be_replayed_and_its_annex_is_just_what_it_names(ledger):
    transaction = ledger.start_battery()
    with pytest.raises(RefusedError, match="started meanwhile"):
        apply(ledger, transaction.action())
    model, checks = msgspec.msgpack.decode(transaction.annex)
    for parts, cause in (((model + b"x", checks), "hash"), ((model,), "malformed")):
        with pytest.raises(RefusedError, match=cause):
            round_rules.require_annex(
                ledger.federation, transaction.action(), msgspec.msgpack.encode(parts)
            )


@pytest.mark.parametrize(
    "values", [b"\0" * 8, b"\xff" * 4 * SMALL.parameters], ids=["short", "NaN"]
)
def test_a_model_that_no_car_could_run_is_refused(ledger, values):
    annex = msgspec.msgpack.encode(msgspec.msgpack.decode(MODEL.published()) | {"values": values})
    with pytest.raises(RefusedError, match="malformed"):
        round_rules.require_annex(
            ledger.federation, PublishBattery(0, "accepted", model_digest(annex)), annex
        )


def test_a_round_has_one_verdict_which_cannot_be_skipped(ledger):
    ledger.start_battery()
    ledger.open_round(0)
    ledger.add(ledger.cohort(strangers=5))
    with pytest.raises(RefusedError, match="comes first"):
        apply(ledger, PublishModel(0, None))
    ledger.add(ledger.battery_model(0, MODEL.weights * 2))
    with pytest.raises(RefusedError, match="and once"):
        apply(ledger, PublishBattery(0, "worse", None))


@pytest.mark.parametrize("change", ["start", "rollback"])
def test_changing_the_model_calls_off_the_rounds_training_and_no_more(ledger, change):
    ledger.start_battery()
    ledger.learn_battery(0, MODEL.weights * 2)
    ledger.open_round(1)
    if change == "start":
        ledger.start_battery()
    else:
        ledger.add(RollBack(ledger.federation.progress.battery_models[-1]))
    ledger.add(ledger.cohort(strangers=5))
    apply(ledger, PublishModel(1, None))
    assert ledger.federation.progress.round.battery_verdict == "called-off"
    assert ledger.federation.progress.battery_lineage == (model_digest(MODEL.published()),)


def test_a_cloudlet_holds_only_an_update_that_fits_and_was_asked_for(ledger, monkeypatch):
    ledger.start_battery()
    ledger.open_round(0)
    cloudlet, layout = ledger.bench("cloudlet-1"), ledger.federation.layout
    ciphertexts = layout.key.encode([1] * layout.ciphertext_count)
    good = MaskedUpdate(
        model_digest(MODEL.published()), bytes(4 * SMALL.parameters), (bytes(80),) * 4
    )
    for change in ({"model": bytes(32)}, {"masked": b""}, {"seeds": good.seeds[1:]}, {}):
        assert cloudlet.take(UploadStored) == []
        cloudlet.receive(
            "vehicle-01", Upload(0, 1, ciphertexts, msgspec.structs.replace(good, **change))
        )
    monkeypatch.setattr(training_terms, "EXPECTED_UPDATES", 0)
    cloudlet.receive("vehicle-02", Upload(0, 1, ciphertexts, good))
    assert len(cloudlet.take(UploadStored)) == 1
    assert cloudlet.core.dropped == {"malformed": 3, "over_quota": 1}


def test_about_as_many_cars_are_asked_however_large_the_fleet():
    asked = [
        {car for car in range(5000) if training_terms.is_asked("f", number, 5000, str(car))}
        for number in (0, 1)
    ]
    assert all(200 < len(each) < 320 for each in asked)
    assert len(asked[0] & asked[1]) < 40
