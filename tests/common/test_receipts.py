import os

from hypothesis import given
from hypothesis import strategies as st

from common import receipts


@given(st.floats(1e9, 2e9), st.floats(0.02, 500), st.floats(-59.9, 59.9), st.floats(0.841, 1.029))
def test_a_car_within_the_allowances_asks_for_one_of_the_locks(at, amount, drift_s, share):
    possible = receipts.possible_identifiers("s", at, amount)
    assert len(possible) <= receipts.LOCKS
    assert receipts.visit_identifier("s", at + drift_s, amount * share) in possible
    for other in [("t", at, amount), ("s", at + 300, amount), ("s", at, amount * 1.5)]:
        assert receipts.visit_identifier(*other) not in possible


def test_a_receipt_opens_with_any_of_its_outputs_in_its_own_period_only():
    outputs = [os.urandom(64) for _ in range(3)]
    batch = [
        receipts.seal_receipt(b"0" * 9, [], 7),
        receipts.seal_receipt(b"secret..!", outputs, 7),
    ]
    assert {len(sealed) for sealed in batch} == {receipts.sealed_bytes(9)}
    assert b"secret" not in batch[1]
    locks = receipts.locks_on(batch, 3)
    assert {receipts.open_receipt(locks, each, 7) for each in outputs} == {(3, 1, b"secret..!")}
    assert receipts.open_receipt(locks, os.urandom(64), 7) is None
    assert receipts.open_receipt(locks, outputs[0], 8) is None
    spoiled = batch[1][:-1] + bytes([batch[1][-1] ^ 1])
    assert receipts.open_receipt(receipts.locks_on([spoiled], 0), outputs[0], 7) is None
