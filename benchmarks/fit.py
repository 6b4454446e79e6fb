"""The whole `fit` command, beside the textbook protocol's encrypted gradient descent."""

from functools import reduce

import numpy as np

from benchmarks.inputs import PARTIES, RIDGE, Regression
from benchmarks.measure import best_of_three, timed
from benchmarks.peers import KEY_BITS, Scheme, ckks_peers, paillier_peers
from benchmarks.product import run_fit
from benchmarks.report import print_table
from common.model.schema import Floats

SIZES = (100, 1000, 10_000)
# Beyond this, one step of a Paillier peer takes minutes.
MOST_FOR_PAILLIER = 1000


def textbook_step(scheme: Scheme, problem: Regression, theta: Floats) -> Floats:
    """The gradient: each party encrypts its share of d, then multiplies the sum by its features.

    Keys, alignment, the loss, masks, noise and transport are all left out, in the peer's favour.
    """
    parties = zip(problem.blocks, np.split(theta, len(PARTIES)), problem.labels.T, strict=True)
    residuals = reduce(scheme.add, (scheme.encrypt(x @ own - labels) for x, own, labels in parties))
    products = [scheme.decrypt_product(scheme.product(x, residuals)) for x in problem.blocks]
    return np.concatenate(products) + RIDGE * theta


def steps_needed(problem: Regression) -> int:
    """From zero to within 1 % of the best loss, at the best of 50 fixed rates."""
    eigenvalues = np.linalg.eigvalsh(problem.hessian)
    rates = np.linspace(1 / eigenvalues[-1], 2 / (eigenvalues[0] + eigenvalues[-1]), 50)
    goal = 1.01 * problem.loss(problem.optimum)

    def steps_at(rate: float) -> int:
        theta, steps = np.zeros(problem.x.shape[1]), 0
        while problem.loss(theta) > goal:
            theta, steps = theta - rate * problem.gradient(theta), steps + 1
        return steps

    return min(map(steps_at, rates))


def compare(records: int) -> None:
    problem, is_small = Regression.generate(records), records <= MOST_FOR_PAILLIER
    steps, theta = steps_needed(problem), problem.optimum / 2
    ours, error = run_fit(problem, "--key-bits", KEY_BITS, repeats=3 if is_small else 1)
    rows: list[tuple[str | float, ...]] = [("cloudletchain fit", "", "", ours.cpu_s, 1, error)]
    clocks = [(scheme, timed) for scheme in paillier_peers() if is_small]
    for scheme, clock in clocks + [(scheme, best_of_three) for scheme in ckks_peers()]:
        gradient, step_s = clock(textbook_step, scheme, problem, theta)
        expected = problem.gradient(theta)
        error = float(np.linalg.norm(gradient - expected) / np.linalg.norm(expected))
        assert error < 0.01, scheme.name
        whole_s = steps * step_s
        rows.append((scheme.name, step_s, steps, whole_s, whole_s / ours.cpu_s, error))
    print_table(
        f"fit: {records:,} records, {problem.x.shape[1]} features, {KEY_BITS} bits, "
        f"condition number {np.linalg.cond(problem.hessian):.0f}",
        ("", "One step, CPU s", "Steps", "Whole fit, CPU s", "Over ours", "Relative error"),
        rows,
    )


def run() -> None:
    for records in SIZES:
        compare(records)
