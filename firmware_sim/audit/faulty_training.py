"""The drill's faults inside Opacus's optimiser."""

from collections.abc import Sequence

from agent.battery.job import Job, Steps
from agent.battery.training.dp_sgd import RecordingOptimiser, run_job
from common.battery.training_terms import SAMPLE_RATE
from common.model.schema import Floats
from firmware_sim.audit import faults


def _drawing(noise: faults.Noise) -> type[RecordingOptimiser]:
    class Faulty(RecordingOptimiser):
        def draw(self, tensors: Sequence[int]) -> Floats:
            return noise(tensors, self.noise_multiplier * self.max_grad_norm)

    return Faulty


class _ClippingLoosely(RecordingOptimiser):
    max_grad_norm: float

    def clip_and_accumulate(self) -> None:
        promised, self.max_grad_norm = self.max_grad_norm, 1.1 * self.max_grad_norm
        super().clip_and_accumulate()
        self.max_grad_norm = promised


class _ClippingTheBatch(RecordingOptimiser):
    def clip_and_accumulate(self) -> None:
        super().clip_and_accumulate()
        totals = [each.sum(dim=0) for each in self.grad_samples]
        norm = float(sum(each.square().sum() for each in totals)) ** 0.5
        for parameter, total in zip(self.params, totals, strict=True):
            parameter.summed_grad = total * self.max_grad_norm / max(norm, self.max_grad_norm)


_NOISES = faults.NOISES | {faults.BARE_TENSOR: faults.bare_tensor, faults.ONE_KEY: faults.one_key}
RECORDERS: dict[str, type[RecordingOptimiser]] = {
    **{name: _drawing(noise) for name, noise in _NOISES.items()},
    faults.LOOSE_CLIPPING: _ClippingLoosely,
    faults.BATCH_CLIPPING: _ClippingTheBatch,
    faults.NO_SAMPLING: RecordingOptimiser,
}


def train_with(fault: str | None, job: Job) -> Steps:
    """Each call stands for a new training process."""
    recorder = (
        _drawing(faults.seeded())
        if fault == faults.SEED_REUSED
        else RECORDERS.get(fault or "", RecordingOptimiser)
    )
    rate = 1.0 if fault == faults.NO_SAMPLING else SAMPLE_RATE
    return run_job(
        job, noise_multiplier=job.terms.noise_multiplier, recorder=recorder, sample_rate=rate
    )
