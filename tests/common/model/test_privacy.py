import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.audit.noise import CHECKS, FALSE_ALARM_RATE
from common.crypto.packing import HeadroomError
from common.ledger.blocks import Genesis
from common.model import privacy


def delta_by_integration(epsilon, deviation):
    """The definition itself: how far N(1, s) exceeds e^epsilon N(0, s)."""
    x = np.linspace(-15 * deviation, 15 * deviation + 1, 400_001)
    with_visit, without = (np.exp(-((x - mean) ** 2) / 2 / deviation**2) for mean in (1, 0))
    excess = np.maximum(with_visit - math.exp(epsilon) * without, 0)
    return np.trapezoid(excess, x) / deviation / math.sqrt(2 * math.pi)


@pytest.mark.parametrize(("epsilon", "delta"), [(4, 1e-6), (1, 1e-6), (0.1, 1e-9)])
def test_the_noise_agrees_with_the_definition(epsilon, delta):
    noise = privacy.noise_multiplier_for(epsilon=epsilon, delta=delta)
    assert delta_by_integration(epsilon, noise) == pytest.approx(0.99 * delta, rel=1e-4)
    assert privacy.epsilon_for(noise_multiplier=noise, delta=delta) == pytest.approx(epsilon)


def test_the_audits_false_alarms_fit_their_share_of_delta():
    added = (
        CHECKS * FALSE_ALARM_RATE * privacy.LARGEST_COHORT * (1 + math.exp(privacy.DEFAULT_EPSILON))
    )
    assert added < privacy.AUDIT_SHARE_OF_DELTA * privacy.DEFAULT_DELTA


@given(st.integers(0, 2**32), st.sampled_from(["charger", "fuel"]), st.sampled_from([0.1, 1, 100]))
def test_no_visit_moves_the_slots_further_than_the_sensitivity(founding, seed, kind, size):
    schema, layout = founding.federation.schema, founding.federation.layout
    rng, record = np.random.default_rng(seed), np.zeros((1, schema.width), dtype=np.int64)
    for party in ("vehicle", kind):
        columns = schema.columns[party]
        record[0, columns] = schema.fixed_point(party, size * rng.normal(size=len(columns)))
    moved = np.linalg.norm(layout.plain_slots(record) / layout.slot_deviations(1.0))
    assert moved <= privacy.sensitivity(schema)
    if size == 100:
        assert moved == pytest.approx(privacy.sensitivity(schema), rel=1e-3)


@given(st.integers(1, 20_000))
def test_two_thirds_of_the_smallest_cohort_supply_the_whole_noise(founding, turnout):
    schema, terms = (
        founding.federation.schema,
        replace(privacy.default_terms(), min_cohort=max(5, turnout // 2)),
    )
    promised = terms.noise_multiplier * privacy.sensitivity(schema)
    share = privacy.share_deviation(schema, terms, committee_faults=1)
    assert share * math.sqrt(math.ceil(terms.min_cohort * 2 / 3)) == pytest.approx(promised)
    assert privacy.share_deviation(schema, terms, committee_faults=0) == promised
    privacy.require_round_headroom(schema, terms, committee_faults=1)


def test_visits_add_up_within_a_round_and_in_quadrature_across_rounds():
    def cumulative(*visits):
        return privacy.cumulative_epsilon([(each, 1.2) for each in visits], delta=1e-6)

    assert cumulative() == cumulative(0) == 0
    assert cumulative(1) == pytest.approx(privacy.epsilon_for(noise_multiplier=1.2, delta=1e-6))
    assert cumulative(3, 4) == pytest.approx(cumulative(5))
    assert cumulative(5) < cumulative(7) < cumulative(*[30] * 520) < math.inf


def test_a_federation_whose_sums_could_wrap_cannot_be_made(founding):
    def found(**changes):
        return Genesis(msgspec.msgpack.encode(replace(federation, id="", **changes)))

    federation = founding.federation
    assert found().header == founding.genesis.header
    with pytest.raises(HeadroomError, match="too little headroom"):
        found(schema=replace(federation.schema, fraction_bits=18))
    with pytest.raises(HeadroomError):
        found(terms=replace(federation.terms, noise_multiplier=1e6))
