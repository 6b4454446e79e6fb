from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from agent.audit import checks
from agent.audit.gate import BlockedError
from agent.config import PrivacyDemands
from agent.inputs.events import ClearAudit
from agent.vehicle import draft as drafting
from common.crypto.noise import standard_normal
from common.crypto.paillier import encryptor_for
from common.messages import Upload
from tests.support.federation import Bench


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
def test_bad_noise_sends_nothing_until_an_operator_clears_it(ledger, car, monkeypatch, spoil):
    with monkeypatch.context() as patch:
        patch.setattr(drafting, "standard_normal", lambda count: spoil(standard_normal(count)))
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


def test_honest_noise_raises_no_alarm_and_nan_does():
    assert {checks.draw_fault(standard_normal(checks.AUDITED_DRAW)) for _ in range(200)} == {None}
    assert checks.draw_fault(np.append(standard_normal(checks.AUDITED_DRAW), np.nan))


def with_rows(federation, draft, rows):
    return replace(draft, rows=rows, slots=draft.slots + federation.layout.plain_slots(rows))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda f, d: replace(d, slots=d.slots // 2), "audited noise"),
        (lambda f, d: replace(d, slots=np.append(d.slots[:-1], 0)), "audited noise"),
        (lambda f, d: with_rows(f, d, np.full((1, 8), 23_171)), "clip norm"),
        (lambda f, d: with_rows(f, d, np.zeros((31, 8), dtype=np.int64)), "more visits"),
    ],
    ids=["noise scaled down", "one bare slot", "loose clipping", "too many visits"],
)
def test_the_gate_measures_the_draft_itself(founding, car, spoil, fault):
    federation = founding.federation
    draft = drafting.draft_upload(federation, 0, [], {})
    car.core.gate.release_upload(with_rows(federation, draft, np.full((1, 8), 23_170)))
    with pytest.raises(BlockedError, match=fault):
        car.core.gate.release_upload(spoil(federation, draft))


def test_a_stations_unclipped_row_is_blocked(founding):
    gate, layout = Bench(founding, "station-1").core.gate, founding.federation.layout
    with pytest.raises(BlockedError, match="clip norm"):
        gate.release_receipt(layout, "charger", np.full(9, 2**15), encryptor_for(layout.key, 1))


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
