"""Runs each study of `battery evaluate`. Only those that train import torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import RenderableType

from cloudletchain.battery import study_views
from cloudletchain.battery.shared_options import progress_bar
from common.battery.health import HealthModel
from common.battery.runtime import SHIPPED
from common.battery.windows import SIZES
from common.errors import InputError
from firmware_sim.battery.laboratory import LabCell
from firmware_sim.battery.scoring import Scoreboard

# For --json, and for people.
Outcome = tuple[object, Iterable[RenderableType]]


@dataclass(frozen=True)
class Request:
    sources: list[list[LabCell]]
    folds: int
    steps: int
    seed: int

    @property
    def _cells(self) -> list[LabCell]:
        return [cell for source in self.sources for cell in source]

    def health(self, size: str, model: str | None) -> Outcome:
        rng = np.random.default_rng(self.seed)
        if model is not None:
            loaded = HealthModel.load(SHIPPED if model == "shipped" else Path(model))
            (board := Scoreboard()).add(self._cells, loaded, {}, rng)
            rows = board.rows()
        else:
            from firmware_sim.battery.studies import cross_validate

            with progress_bar("Training and testing") as progress:
                rows = cross_validate(
                    self._cells,
                    SIZES[size],
                    folds=self.folds,
                    steps=self.steps,
                    rng=rng,
                    progress=progress,
                )
        return {"health": rows}, study_views.health_scores(rows)

    def life(self, fade_curves: Path, end_of_life: float) -> Outcome:
        from firmware_sim.battery.life.evaluation import evaluate_life
        from firmware_sim.battery.life.training import read_fade_curves

        curves = read_fade_curves(fade_curves, None)
        with progress_bar("Training and testing") as progress:
            scores = evaluate_life(
                curves, folds=self.folds, seed=self.seed, end_of_life=end_of_life, progress=progress
            )
        return {"life": scores}, study_views.life_scores(scores)

    def federated(self) -> Outcome:
        from firmware_sim.battery.studies import federate

        if len(self.sources) < 2:
            raise InputError("give --cells to start from, and then --cells that act as the cars")
        fleet, rng = self.sources[-1], np.random.default_rng(self.seed)
        with progress_bar("Training and testing") as progress:
            result = federate(
                self._cells[: -len(fleet)],
                fleet,
                folds=self.folds,
                steps=self.steps,
                rng=rng,
                progress=progress,
            )
        return {"federated": result}, study_views.federated_scores(result)

    def paper(self, epochs: int, plot: Path | None) -> Outcome:
        from cloudletchain.battery.plots import plot_curves
        from firmware_sim.battery.paper import training_curves

        rng = np.random.default_rng(self.seed)
        with progress_bar("Training three times") as progress:
            curves = training_curves(self._cells, epochs=epochs, rng=rng, progress=progress)
        if plot is not None:
            plot_curves(curves, plot)
        return {"paper": curves}, study_views.paper_curves(curves)
