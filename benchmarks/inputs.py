"""Generated, seeded inputs, and the plain answers that results are checked against."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.model.schema import Floats

SEED = 1
PARTIES = ("vehicle", "charger", "fuel")
FEATURES = 12
RIDGE = 1.0
# The weight of a factor that all features share. It gives a condition number of about 60.
SHARED = 0.51


@dataclass(frozen=True)
class Regression:
    x: Floats
    # A column for each party. The vehicle has no label, so its column is zero.
    labels: Floats

    @classmethod
    def generate(cls, records: int) -> "Regression":
        """Labels are linear in the features, plus noise a tenth as large."""
        rng, width = np.random.default_rng(SEED), len(PARTIES) * FEATURES
        own, shared = rng.uniform(-1, 1, (records, width)), rng.uniform(-1, 1, (records, 1))
        x = (1 - SHARED) * own + SHARED * shared
        signals = x @ rng.normal(size=(width, len(PARTIES) - 1))
        labels = signals + rng.normal(0, signals.std() / 10, signals.shape)
        return cls(x, np.c_[np.zeros(records), labels / np.abs(labels).max()])

    @property
    def blocks(self) -> list[Floats]:
        return np.hsplit(self.x, len(PARTIES))

    @property
    def hessian(self) -> Floats:
        return self.x.T @ self.x + RIDGE * np.eye(self.x.shape[1])

    @property
    def optimum(self) -> Floats:
        return np.linalg.solve(self.hessian, self.x.T @ self.labels.sum(axis=1))

    def residuals(self, theta: Floats) -> Floats:
        return self.x @ theta - self.labels.sum(axis=1)

    def gradient(self, theta: Floats) -> Floats:
        return self.x.T @ self.residuals(theta) + RIDGE * theta

    def loss(self, theta: Floats) -> float:
        return float(np.sum(self.residuals(theta) ** 2) + RIDGE * theta @ theta) / 2

    def write(self, folder: Path) -> list[str]:
        """A table for each party, each in an order of its own. Returns `fit`'s options for them."""
        rng, names = np.random.default_rng(SEED), [f"x{number}" for number in range(FEATURES)]
        for party, block, labels in zip(PARTIES, self.blocks, self.labels.T, strict=True):
            header = ["id", *names] + ["label"] * (party != "vehicle")
            rows = ([n, *block[n], labels[n]][: len(header)] for n in rng.permutation(len(block)))
            _write_csv(folder / f"{party}.csv", header, rows)
        return [f"--{party}={folder / party}.csv" for party in PARTIES]


def write_stations(path: Path, count: int) -> None:
    """Chargers about a kilometre apart, in a square town."""
    rng, half_side = np.random.default_rng(SEED), count**0.5 / 222
    rows = (
        [
            *(number, f"Site {number}"),
            *(rng.uniform(-half_side, half_side, 2) * (1, 1.6) + (52, -1)),
            *(rng.choice([7, 22, 50, 150]), rng.integers(1, 9), rng.integers(25, 80) / 100),
        ]
        for number in range(count)
    )
    header = ["id", "site", "latitude", "longitude", "power_kw", "ports", "price_per_kwh"]
    _write_csv(path, header, rows)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
