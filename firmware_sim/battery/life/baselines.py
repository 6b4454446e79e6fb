"""Simpler forecasters, on the network's own features and cases, and with conformal intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from common.battery.life import LINE_FEATURES, Description, Life, to_life
from common.battery.log import Series
from firmware_sim.battery.life.calibration import QUANTILES, is_noisy, stretches
from firmware_sim.battery.life.cases import Cases

# From rows of features to rows of three quantiles.
Forecast = Callable[[Series], Series]
Fit = Callable[[Series, Series], Forecast]
# For each quantile. The median is what is scored, and calibration mends the edges.
TREES = (100, 500, 100)
_EVEN_REACH = np.array([-1.0, 0.0, 1.0])


@dataclass(frozen=True)
class Baseline:
    forecast: Forecast
    stretches: Series

    def predict(self, descriptions: list[Description]) -> list[Life]:
        if not descriptions:
            return []
        features = np.array([each.features for each in descriptions])
        quantiles = self.forecast(features)
        median = quantiles[:, 1:2]
        calibrated = median + (quantiles - median) * self.stretches[is_noisy(features).astype(int)]
        return [
            Life(0.0, 0.0, 0.0) if each.worn_out else to_life(log_ratios, each.span_cycles)
            for each, log_ratios in zip(descriptions, calibrated, strict=True)
        ]


def fit_baselines(cases: Cases, *, seed: int) -> dict[str, Baseline]:
    fits: dict[str, Fit] = {
        "straight line": _fit_line,
        "ridge": _fit_ridge,
        "gradient boosting": partial(_fit_boosting, seed=seed),
    }
    return {name: _calibrated(fit, cases) for name, fit in fits.items()}


def _calibrated(fit: Fit, cases: Cases) -> Baseline:
    """Calibrates on one part of the cells, then fits again to all, as the network sees all."""
    features, targets, held = cases.features, cases.log_ratios, cases.parts == 0
    predicted = fit(features[~held], targets[~held])(features[held])
    return Baseline(fit(features, targets), stretches(features[held], predicted, targets[held]))


def _fit_line(features: Series, targets: Series) -> Forecast:
    """The trailing window that did best in training: one for clean histories, one for noisy."""
    errors, noisy = np.abs(features[:, LINE_FEATURES] - targets[:, None]), is_noisy(features)
    best = np.array([errors[group].sum(axis=0).argmin() for group in (~noisy, noisy)])

    def forecast(rows: Series) -> Series:
        windows = best[is_noisy(rows).astype(int), None]
        median = np.take_along_axis(rows[:, LINE_FEATURES], windows, axis=1)
        return np.asarray(median + _EVEN_REACH)

    return forecast


def _fit_ridge(features: Series, targets: Series) -> Forecast:
    def apart(rows: Series) -> Series:
        """Lets noisy histories have weights of their own."""
        noisy = is_noisy(rows)[:, None]
        return np.hstack([rows, rows * noisy, noisy])

    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 3, 5)))
    model.fit(apart(features), targets)
    return lambda rows: model.predict(apart(rows))[:, None] + _EVEN_REACH


def _fit_boosting(features: Series, targets: Series, *, seed: int) -> Forecast:
    models = [
        HistGradientBoostingRegressor(
            loss="quantile",
            quantile=quantile,
            max_iter=trees,
            learning_rate=0.15,
            max_bins=127,
            early_stopping=False,
            random_state=seed,
        ).fit(features, targets)
        for quantile, trees in zip(QUANTILES, TREES, strict=True)
    ]
    return lambda rows: np.sort([model.predict(rows) for model in models], axis=0).T
