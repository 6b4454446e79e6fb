"""The studies of `battery evaluate`, at a size that only shows their method."""

import numpy as np
import pytest
from rich.console import Console

from cloudletchain.battery import evaluation
from common.battery.health import shipped_health_model
from firmware_sim.battery.laboratory import read_cells
from tests.support.battery import write_cells

pytest.importorskip("torch")

from firmware_sim.battery import baselines, paper, studies


@pytest.fixture
def cells(tmp_path):
    return read_cells(write_cells(tmp_path / "cells", 3), 2.0)


def shown(view):
    console = Console(record=True, width=120)
    console.print(*view)
    return console.export_text()


def test_each_cell_is_scored_once_by_models_that_never_saw_it(cells, monkeypatch):
    seen, of, add = [], studies.Corpus.of, studies.Scoreboard.add
    monkeypatch.setattr(baselines, "TREES", (20, 5))
    monkeypatch.setattr(studies, "pretrain", lambda *_: shipped_health_model())
    monkeypatch.setattr(
        studies.Corpus, "of", lambda cells, *more: seen.append(cells) or of(cells, *more)
    )
    monkeypatch.setattr(
        studies.Scoreboard,
        "add",
        lambda board, cells, *more: seen.append(cells) or add(board, cells, *more),
    )
    result, view = evaluation.Request([cells], 2, 20, 1).health("small", None)
    assert [[cell.name for cell in each] for each in seen] == [
        ["c1"],
        ["c0", "c2"],
        ["c0", "c2"],
        ["c1"],
    ]
    for row in result["health"]:
        assert list(row.scores) == ["transformer", "ridge", "boosting"]
        assert all(each.answered > 0.7 for each in row.scores.values())
        assert all(0 < each.error < 8 for each in row.scores.values())
    assert "one window a cycle" in shown(view)


def test_a_fleet_corrects_a_biased_model(cells, monkeypatch):
    weights = shipped_health_model().weights.copy()
    # The health output's own offset.
    weights[-2] -= 1.2
    monkeypatch.setattr(studies, "pretrain", lambda *_: shipped_health_model().holding(weights))
    monkeypatch.setattr(studies, "DEFAULT_EPSILON", 2.5)
    result, view = evaluation.Request([cells[:1], cells], 2, 20, 1).federated()
    scores = result["federated"]
    assert scores.without_noise < 0.8 * scores.before
    assert scores.private != scores.without_noise
    assert 2 < scores.epsilon <= 2.5
    assert f"After {scores.rounds} rounds" in shown(view)


def test_the_papers_three_curves_start_alike_and_noise_slows_them(cells, monkeypatch, tmp_path):
    monkeypatch.setattr(paper, "TRAINING_WINDOWS", 12)
    monkeypatch.setattr(paper, "BATCHES_PER_EPOCH", 3)
    result, view = evaluation.Request([cells], 2, 20, 1).paper(2, tmp_path / "curves.svg")
    plain, *private = curves = result["paper"]
    assert [each.noise_multiplier for each in curves] == [None, 1.1, 1.15]
    assert np.ptp([each.mse[0] for each in curves]) == 0
    assert all(plain.mse[2] < each.mse[2] != each.mse[0] for each in private)
    assert "No DP" in shown(view)
    assert "<svg" in (tmp_path / "curves.svg").read_text()
