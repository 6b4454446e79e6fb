"""The torch side, against ONNX, plain autograd, Opacus's accountant and the gate."""

import numpy as np
import pytest
from msgspec.structs import replace

from agent.audit.accountant import epsilon_after, steps_within
from agent.audit.steps import training_fault
from agent.battery.job import Job
from common.battery.health import HealthModel, shipped_health_model
from common.battery.published import bytes_of, floats_of
from common.battery.training_terms import DEFAULT_TERMS, averaged, update_of
from common.battery.windows import PAPER, SMALL, discharged_of
from common.model.privacy import default_terms
from firmware_sim.battery.corpus import Corpus, generated

torch = pytest.importorskip("torch")

from opacus.accountants import PRVAccountant  # noqa: E402
from opacus.optimizers import DPOptimizer  # noqa: E402

from agent.battery.training import dp_sgd  # noqa: E402
from agent.battery.training.export import graph_of  # noqa: E402
from agent.battery.training.transformer import HealthTransformer, losses  # noqa: E402

SHIPPED = shipped_health_model()
TERMS = replace(DEFAULT_TERMS, steps=4)


def some_windows(count, size=SMALL):
    rng = np.random.default_rng(5)
    return Corpus([(1.0, list(generated(20, size, rng)))], size).draw(count, rng)


def a_job(count=200):
    return Job(TERMS, bytes_of(SHIPPED.weights), *map(bytes_of, some_windows(count)))


def trainer(noise_multiplier=1.1):
    model = HealthTransformer.holding(SMALL, SHIPPED.weights)
    optimiser = torch.optim.SGD(model.parameters(), TERMS.learning_rate)
    return model, dp_sgd.PrivateTrainer(model, optimiser, noise_multiplier=noise_multiplier)


@pytest.mark.parametrize("size", [SMALL, PAPER], ids=lambda size: size.name)
def test_onnx_matches_torch_also_after_a_swap_of_weights(size):
    torch.manual_seed(1)
    first, second = HealthTransformer(size).weights(), HealthTransformer(size).weights()
    assert len(first) == size.parameters
    model = SHIPPED if size == SMALL else HealthModel(size, graph_of(size), first, None)
    tolerances = (0.03, 0.002, 0.002) if size.is_quantised else (1e-4,) * 3
    for each in (model, model.holding(second)):
        for count in (1, size.patches, 33):
            patches = size.inputs(some_windows(count, size)[0])
            expected = HealthTransformer.holding(size, each.weights)(torch.from_numpy(patches))
            for ours, theirs, limit in zip(each.run(patches), expected, tolerances, strict=True):
                assert ours == pytest.approx(theirs.detach().numpy(), abs=limit)
    assert model.run(patches)[0].shape == (33, size.steps)


def test_a_quantised_model_reads_each_window_as_if_alone():
    eager, (windows, _) = HealthTransformer(PAPER), some_windows(3, PAPER)
    model = HealthModel(PAPER, graph_of(PAPER), eager.weights(), SHIPPED.known_range)
    together = model.read(windows).discharged
    assert b"MatMulInteger" in model.graph
    assert np.array_equal(together, [model.read(each[None]).discharged[0] for each in windows])


@pytest.mark.parametrize("count", [1, SMALL.patches, 13])
def test_each_windows_gradient_is_clipped_alone_even_when_the_batch_is_as_long_as_a_window(count):
    (windows, health), expected = some_windows(count), 0
    for window, label in zip(windows[:, None], health[:, None], strict=True):
        model = HealthTransformer.holding(SMALL, SHIPPED.weights)
        arrays = (SMALL.inputs(window), discharged_of(window, label), label)
        patches, *labels = map(torch.from_numpy, arrays)
        losses(model(patches), *labels).sum().backward()
        gradient = torch.cat([each.grad.flatten() for each in model.parameters()]).numpy()
        expected += gradient / max(1, np.linalg.norm(gradient))
    step = trainer()[1].step(windows, health, sample_rate=1)
    assert floats_of(step.clipped) == pytest.approx(expected, abs=1e-4)


def test_a_window_that_gives_nan_counts_for_nothing():
    windows, health = some_windows(6)
    clean = trainer()[1].step(windows[1:], health[1:], sample_rate=1)
    health[0] = np.nan
    step = trainer()[1].step(windows, health, sample_rate=1)
    assert floats_of(step.clipped) == pytest.approx(floats_of(clean.clipped), abs=1e-4)


def test_empty_batches_get_their_noise_and_batches_vary_as_poisson_samples_do():
    job = replace(a_job(16), terms=replace(TERMS, steps=60))
    steps = dp_sgd.run_job(job, noise_multiplier=1.1)
    sizes = [len(step.norms) for step in steps]
    assert min(sizes) == 0
    assert 15 <= sum(sizes) <= 100
    assert training_fault(steps, job) is None


def test_the_average_of_one_update_is_the_childs_own_model():
    (model, private), data = trainer(), some_windows(100)
    noised = np.stack([floats_of(private.step(*data, 0.1).noised) for _ in range(3)])
    ours = averaged(SHIPPED.weights, update_of(noised), 1, TERMS)
    assert ours == pytest.approx(model.weights(), abs=2e-6)
    assert np.abs(ours - SHIPPED.weights).max() > 1e-2


def test_the_gate_sees_a_real_run_that_clips_loosely(monkeypatch):
    clip = DPOptimizer.clip_and_accumulate

    def loosely(optimiser):
        optimiser.max_grad_norm = 1.1
        clip(optimiser)
        optimiser.max_grad_norm = 1.0

    assert training_fault(dp_sgd.run_job(a_job(), noise_multiplier=1.1), a_job()) is None
    assert "0.9" in training_fault(dp_sgd.run_job(a_job(), noise_multiplier=1.05), a_job()).detail
    monkeypatch.setattr(DPOptimizer, "clip_and_accumulate", loosely)
    assert "1.100" in training_fault(dp_sgd.run_job(a_job(), noise_multiplier=1.1), a_job()).detail


def test_the_gate_sees_a_model_in_which_one_window_moves_anothers_gradient(monkeypatch):
    features = HealthTransformer._features

    def normalised_over_the_batch(model, patches):
        return (each := features(model, patches)) - each.mean(dim=0)

    monkeypatch.setattr(HealthTransformer, "_features", normalised_over_the_batch)
    steps = dp_sgd.run_job(a_job(400), noise_multiplier=1.1)
    assert training_fault(steps, a_job(400)).check == "remove-one"


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("noise", "rate", "steps"), [(1.1, 0.05, 400), (1.1, 0.05, 1), (1.1, 0.05, 1000), (2, 0.2, 50)]
)
def test_the_accountant_agrees_with_opacus(noise, rate, steps):
    theirs = PRVAccountant()
    theirs.history = [(noise, rate, steps)]
    # Theirs is a bound, up to 0.01 above the truth.
    bound = theirs.get_epsilon(1e-5)
    ours = epsilon_after(steps, noise_multiplier=noise, sample_rate=rate, delta=1e-5)
    assert bound - 0.012 < ours < bound


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_opacus_agrees_with_the_station_models_noise():
    theirs = PRVAccountant()
    theirs.history = [(default_terms().noise_multiplier, 1.0, 1)]
    assert theirs.get_epsilon(0.99e-6) == pytest.approx(4, abs=0.012)


def test_a_budget_is_the_most_steps_that_fit():
    assert epsilon_after(steps_within(6.0)) <= 6.0 < epsilon_after(steps_within(6.0) + 1)
    assert steps_within(0.01) == 0
