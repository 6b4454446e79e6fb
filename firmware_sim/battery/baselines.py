"""Ridge regression and gradient boosting, on the transformer's own training windows."""

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from common.battery.known_range import traits_of
from common.battery.stretches import CURRENT, TEMPERATURE, VOLTAGE, Floats
from common.battery.windows import Size, lengths_of
from firmware_sim.battery.corpus import Corpus, jittered
from firmware_sim.battery.scoring import Estimator

MOST_WINDOWS = 100_000
PARTS = 16
# For the health, and for its error.
TREES = (600, 60)


def _features(windows: Floats, size: Size) -> Floats:
    """The signals along the window, their slopes and the traits, once for each direction."""
    places = ((lengths_of(windows)[:, None] - 1) * np.linspace(0, 1, PARTS)).round().astype(int)
    sampled = np.take_along_axis(windows, places[:, :, None], axis=1)
    voltage, celsius = sampled[:, :, VOLTAGE], sampled[:, :, TEMPERATURE]
    slopes = np.diff(voltage) / (np.diff(places).clip(1) * size.step)
    columns = (
        traits_of(windows, size.step),
        sampled[:, ::3, CURRENT],
        voltage,
        np.arcsinh(slopes),
        np.nan_to_num(celsius[:, [0, -1]] - 25),
        np.nan_to_num(celsius[:, -1:] - celsius[:, :1]),
        np.isnan(celsius[:, :1]),
    )
    features = np.concatenate(columns, axis=1, dtype=np.float32)
    is_charge = features[:, :1] > 0
    return np.concatenate([features * is_charge, features * ~is_charge, is_charge], axis=1)


def fit_baselines(corpus: Corpus, size: Size, windows: int, rng: Generator) -> dict[str, Estimator]:
    """Each has a second model of its own error, as the transformer has its spread."""
    batches = (corpus.draw(1000, rng) for _ in range(-(-min(windows, MOST_WINDOWS) // 1000)))
    pairs = [(_features(jittered(each, rng), size), health) for each, health in batches]
    features, health = map(np.concatenate, zip(*pairs, strict=True))
    seed = int(rng.integers(2**31))

    def fitted(name: str) -> Estimator:
        mean, spread = (
            make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 7)))
            if name == "ridge"
            else HistGradientBoostingRegressor(max_iter=trees, max_leaf_nodes=63, random_state=seed)
            for trees in TREES
        )
        spread.fit(features, np.abs(mean.fit(features, health).predict(features) - health))

        def estimate(windows: Floats) -> tuple[Floats, Floats]:
            inputs = _features(windows, size)
            return mean.predict(inputs), spread.predict(inputs).clip(0.005) ** -2

        return estimate

    return {name: fitted(name) for name in ("ridge", "boosting")}
