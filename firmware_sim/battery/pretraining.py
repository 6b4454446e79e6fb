"""Trains the health model on cells that are public or the trainer's own, and so without noise."""

import numpy as np
import torch
from numpy.random import Generator
from sklearn.cluster import KMeans

from agent.battery.training.export import graph_of
from agent.battery.training.transformer import HealthTransformer, losses
from common.battery.health import HealthModel
from common.battery.known_range import KnownRange, traits_of
from common.battery.stretches import TEMPERATURE
from common.battery.windows import Size, discharged_of
from firmware_sim.battery.corpus import Corpus, jittered
from firmware_sim.battery.progress import Progress

BATCH = 256
PEAK_RATE = 4e-3
WEIGHT_DECAY = 0.05
PROTOTYPES = 512
RANGE_WINDOWS = 20_000
# The share of training windows that lie within the radius.
RANGE_COVERAGE = 0.995
CELSIUS_MARGIN = 5.0


def _fit(
    corpus: Corpus, size: Size, steps: int, rng: Generator, progress: Progress
) -> HealthTransformer:
    torch.manual_seed(int(rng.integers(2**31)))
    model = HealthTransformer(size)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    # A wider model needs smaller steps.
    peak = PEAK_RATE * (48 / size.width) ** 2
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        windows, health = corpus.draw(BATCH, rng)
        outputs = model(torch.from_numpy(size.inputs(jittered(windows, rng))))
        labels = map(torch.from_numpy, (discharged_of(windows, health), health))
        optimiser.zero_grad()
        losses(outputs, *labels).mean().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        progress(step / steps)
    return model.eval()


def _known_range(corpus: Corpus, size: Size, rng: Generator) -> KnownRange:
    drawn = [corpus.draw(RANGE_WINDOWS // 20, rng)[0] for _ in range(20)]
    traits = np.concatenate([traits_of(jittered(each, rng), size.step) for each in drawn])
    clusters = KMeans(PROTOTYPES, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    radius = np.quantile(clusters.fit(traits).transform(traits).min(axis=1), RANGE_COVERAGE)
    celsius = np.concatenate([each[:, 0, TEMPERATURE] for each in drawn])
    coldest, hottest = np.nanquantile(celsius, [0.001, 0.999]).tolist()
    return KnownRange(
        prototypes=tuple(map(tuple, clusters.cluster_centers_.astype(float).round(2).tolist())),
        radius=round(float(radius), 3),
        celsius=(round(coldest - CELSIUS_MARGIN), round(hottest + CELSIUS_MARGIN)),
    )


def pretrain(
    corpus: Corpus, size: Size, steps: int, rng: Generator, progress: Progress
) -> HealthModel:
    # One thread gives the same weights on any number of cores, and more gain little.
    torch.set_num_threads(1)
    weights = _fit(corpus, size, steps, rng, progress).weights()
    return HealthModel(size, graph_of(size), weights, _known_range(corpus, size, rng))
