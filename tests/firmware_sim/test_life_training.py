import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
pytest.importorskip("sklearn")

from common.battery.life import LifeModel  # noqa: E402
from common.battery.runtime import open_session  # noqa: E402
from common.errors import InputError  # noqa: E402
from firmware_sim.battery.life import baselines as life_baselines  # noqa: E402
from firmware_sim.battery.life import cases as life_cases  # noqa: E402
from firmware_sim.battery.life import evaluation as life_evaluation  # noqa: E402
from firmware_sim.battery.life.calibration import stretches  # noqa: E402
from firmware_sim.battery.life.curves import FadeCurve, as_estimated, with_gaps  # noqa: E402
from firmware_sim.battery.life.network import fit_network  # noqa: E402
from firmware_sim.battery.life.training import read_fade_curves, train_life  # noqa: E402


def ignore(_):
    pass


def curve(life, *, until=1.5, cell="a"):
    """Reaches 0.8 at `life`."""
    cycles = np.arange(1.0, until * life)
    return FadeCurve(cell, cycles, 1 - 0.2 * (cycles / life) ** 1.5)


CURVES = [curve(life, cell=f"cell-{life}") for life in range(200, 680, 20)]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(life_cases, "DRAWS_PER_CELL", 60)
    monkeypatch.setattr(life_baselines, "TREES", (5, 20, 5))


def test_a_rating_comes_from_the_file_then_the_caller_then_the_name(write):
    rows = ("TJU_NCMNCA_1,1,2,", "TJU_NCM_1,1,3.5,", "z,1,2,4")
    path = write("cell,cycle,capacity_ah,rated_ah", *rows)
    assert [each.health[0] for each in read_fade_curves(path, None)] == [0.8, 1, 0.5]
    assert [each.health[0] for each in read_fade_curves(path, 5)] == [0.4, 0.7, 0.5]


@pytest.mark.parametrize(
    ("rated_ah", "complaint"),
    [(None, "cell a: no rated capacity"), (0, "not above 0"), (2, "950 times its rated 2 Ah")],
)
def test_a_missing_or_absurd_rating_is_refused(write, rated_ah, complaint):
    with pytest.raises(InputError, match=complaint):
        read_fade_curves(write("cell,cycle,capacity_ah", "a,1,1900"), rated_ah)


def test_a_dip_that_recovers_is_not_the_end():
    dipped = curve(300)
    dipped.health[100:120] = 0.5
    assert dipped.end_cycle(0.8) == 301


def test_only_a_test_that_stopped_near_the_end_is_continued():
    near, far = curve(300, until=0.9), curve(300, until=0.5)
    assert near.end_cycle(0.8) is None
    assert near.extended_end_cycle(0.8, 1) == pytest.approx(300, abs=8)
    assert far.extended_end_cycle(0.8, 1) is None


@given(st.integers(0, 2**32), st.integers(1, 400))
def test_a_spoilt_history_keeps_its_order_and_its_last_cycle(seed, last):
    random = np.random.default_rng(seed)
    cycles, health = as_estimated(with_gaps(curve(300).between(0, last), random), random)
    assert cycles[-1] == last
    assert (np.diff(cycles) > 0).all()
    assert np.isfinite(health).sum() == len(cycles)


def test_calibration_fits_each_side_and_each_kind_of_history():
    log_noise = np.repeat([-9.0, -4.0], 5000)[:, None]
    actual = np.random.default_rng(0).uniform(-1, 2, 10_000) * np.repeat([1, 3], 5000)
    found = stretches(log_noise, np.tile([-1.0, 0, 1], (10_000, 1)), actual)
    assert found == pytest.approx(np.array([[0.7, 1, 1.7], [2.1, 1, 5.1]]), rel=0.05)


def test_a_trained_graph_matches_torch_trained_again_from_the_same_seed():
    reported = []
    graph = train_life(CURVES, seed=3, progress=reported.append)
    assert reported == sorted(reported)
    assert reported[-1] == 1
    cases = life_cases.draw_cases(CURVES, seed=3, progress=ignore)
    network = fit_network(cases, seed=3, progress=ignore)
    assert b".py" not in graph
    session = open_session(graph)
    rows = np.vstack([cases.features[::20], cases.features[:1] + 9]).astype(np.float32)
    with torch.no_grad():
        log_ratios, familiar = network(torch.tensor(rows))
    outputs = [session.run(None, {"features": row[None]}) for row in rows]
    np.testing.assert_allclose([each[0][0] for each in outputs], log_ratios, atol=1e-4)
    assert [each[1][0] for each in outputs] == familiar.tolist() == [True] * len(rows[1:]) + [False]
    life = LifeModel(graph).predict(*curve(410).between(0, 250))
    assert life.median == pytest.approx(160, rel=0.25)


def test_evaluation_scores_each_cell_once_and_never_trains_on_it(monkeypatch):
    trained_on = []

    def noting(curves, **options):
        trained_on.extend(each.cell for each in curves)
        return life_cases.draw_cases(curves, **options)

    monkeypatch.setattr(life_evaluation, "draw_cases", noting)
    curves = [*CURVES, curve(400, until=0.3, cell="censored")]
    found = life_evaluation.evaluate_life(curves, folds=2, seed=1, end_of_life=0.8, progress=ignore)
    assert sorted(trained_on) == sorted(each.cell for each in curves)
    assert (found.cells, found.cells_scored) == (25, 24)
    assert {each.answered + each.unanswered for each in found.scores} == {24}
    errors = {
        each.method: each.error_pct
        for each in found.scores
        if (each.condition, each.life_share) == ("clean", 0.25)
    }
    assert list(errors) == ["network", "straight line", "ridge", "gradient boosting"]
    assert errors["network"] < errors["straight line"]
    assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found


def test_too_few_cells_or_folds_are_refused():
    with pytest.raises(InputError, match=r"needs 10 cells .* has 3"):
        train_life(CURVES[:3], seed=1, progress=ignore)
    options = {"seed": 1, "end_of_life": 0.8, "progress": ignore}
    with pytest.raises(InputError, match="folds: 1 is not from 2"):
        life_evaluation.evaluate_life(CURVES, folds=1, **options)
    with pytest.raises(InputError, match=r"no cell falls through 0\.8"):
        life_evaluation.evaluate_life([curve(400, until=0.3)] * 2, folds=2, **options)


def test_the_shipped_graph_still_fits_the_features_that_it_is_given(published):
    """On its own training cells, so a guard against a stale graph and no measure of accuracy."""
    errors = []
    for each in read_fade_curves(published("battery/fade_curves/capacity.csv.gz"), None):
        end = each.end_cycle(0.85)
        if end and (life := LifeModel.shipped().predict(*each.between(0, end // 2), 0.85)):
            errors.append(abs((end // 2 + life.median) / end - 1))
    assert len(errors) > 250
    assert np.median(errors) < 0.05
