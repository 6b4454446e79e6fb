import numpy as np
import pytest
from msgspec.structs import replace

from common.model.schema import station_schema
from common.model.solver import Objective

SCHEMA = replace(station_schema(), ridge=0.5, paired=True)


@pytest.fixture(scope="module")
def pooled():
    """Each party's features and labels, and the sums that a round would open."""
    rng, parts, rows = np.random.default_rng(0), {}, []
    for party, weights in SCHEMA.weights.items():
        x, labels = rng.uniform(-1, 1, (300, len(weights))), rng.normal(size=(300, 2))
        parts[party] = x, labels
        rows += [x, x @ SCHEMA.reference[:, weights].T - labels]
    records = np.hstack(rows)
    return parts, Objective(SCHEMA, records.T @ records, noise_variance=0.0)


def ridge_solution(parts):
    x, y = np.hstack([x for x, _ in parts.values()]), sum(labels for _, labels in parts.values())
    theta = SCHEMA.reference.copy()
    for weights, free, target in zip(theta, SCHEMA.is_learned, y.T, strict=True):
        rest, some = target - x[:, ~free] @ weights[~free], x[:, free]
        penalty = SCHEMA.ridge * np.eye(free.sum())
        weights[free] = np.linalg.solve(some.T @ some + penalty, some.T @ rest)
    return theta


def test_the_six_loss_terms_and_three_gradients_are_the_papers(pooled):
    parts, objective = pooled
    theta = np.random.default_rng(1).normal(size=SCHEMA.reference.shape)
    own = {party: theta[:, span] for party, span in SCHEMA.weights.items()}
    errors = {party: x @ own[party].T - labels for party, (x, labels) in parts.items()}
    terms, d = objective.loss_terms(theta), sum(errors.values())
    assert len(terms) == 6
    for party, (x, _) in parts.items():
        penalty = SCHEMA.ridge * (own[party] ** 2).sum(axis=1)
        assert terms[party] == pytest.approx(((errors[party] ** 2).sum(axis=0) + penalty) / 2)
        gradient = objective.gradient(theta)[:, SCHEMA.weights[party]]
        assert gradient == pytest.approx(d.T @ x + SCHEMA.ridge * own[party])
    for a, b in [("vehicle", "charger"), ("vehicle", "fuel"), ("charger", "fuel")]:
        assert terms[f"{a}_{b}"] == pytest.approx((errors[a] * errors[b]).sum(axis=0))


def test_one_newton_step_reaches_the_optimum(pooled):
    parts, objective = pooled
    assert objective.newton_step() == pytest.approx(ridge_solution(parts))


def test_gradient_steps_lower_the_loss_and_reach_it_too(pooled):
    parts, objective = pooled
    theta, losses = SCHEMA.reference, []
    for _ in range(100):
        losses.append(sum(objective.loss_terms(theta).values()).sum())
        theta = objective.gradient_step(theta)
    assert losses[:10] == sorted(set(losses[:10]), reverse=True)
    assert theta == pytest.approx(ridge_solution(parts), abs=1e-6)


def test_more_noise_shrinks_the_step_towards_the_prior(pooled):
    steps = [
        np.linalg.norm(Objective(SCHEMA, pooled[1].sums, variance).newton_step() - SCHEMA.prior)
        for variance in (0, 1e2, 1e4, 1e12)
    ]
    assert steps == sorted(set(steps), reverse=True)
    assert steps[-1] < 1e-6


def test_no_data_and_no_ridge_leave_the_prior():
    empty = Objective(replace(SCHEMA, ridge=0.0), np.zeros((SCHEMA.width,) * 2), 0.0)
    assert empty.newton_step() == pytest.approx(SCHEMA.prior)


@pytest.mark.parametrize("power_kw", [3.7, 22, 50, 350, 1000])
def test_the_reference_is_nameplate_physics_even_outside_the_ranges(power_kw):
    values = {"constant": 1, "nameplate_kw": power_kw, "site_slowness": 3, "share_busy": 1}
    log_pace, wait_min = SCHEMA.score("charger", values, SCHEMA.reference)
    assert (np.exp(log_pace), wait_min) == pytest.approx((60 / power_kw, 0))


def test_the_prior_expects_a_site_to_keep_most_of_its_own_pace_whatever_its_size():
    def minutes_per_kwh(**values):
        values |= {"constant": 1, "nameplate_kw": 60}
        return np.exp(SCHEMA.score("charger", values, SCHEMA.prior)[0])

    assert minutes_per_kwh(site_slowness=1.9, ports=1) == pytest.approx(1.9, rel=0.01)
    assert minutes_per_kwh(site_slowness=3.8, ports=8) == pytest.approx(1.9 * 2**0.8, rel=0.01)
