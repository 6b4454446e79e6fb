"""The results of `battery evaluate`, as people read them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from cloudletchain.views import plain_table

if TYPE_CHECKING:
    from firmware_sim.battery.life.evaluation import LifeScores
    from firmware_sim.battery.paper import Curve
    from firmware_sim.battery.scoring import Row
    from firmware_sim.battery.studies import FederatedResult


def _figure(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def health_scores(rows: Sequence["Row"]) -> Iterator[RenderableType]:
    methods = list(rows[0].scores) if rows else []
    title = "Health error in points: all cycles / those above 70 %"
    table = plain_table(
        title, "Cells", "Condition", *map(str.title, methods), "Answered", text_columns=2
    )
    for row in rows:
        errors = (f"{_figure(s.error)} / {_figure(s.error_above_70)}" for s in row.scores.values())
        table.add_row(
            Text(row.source), row.condition, *errors, f"{row.scores[methods[0]].answered:.0%}"
        )
    yield table


def life_scores(result: "LifeScores") -> Iterator[RenderableType]:
    title = f"Total life, on the {result.cells_scored} cells that get to {result.end_of_life:.0%}"
    figures = ("At", "Median\nerror %", "Coverage\n%", "Width\n%", "No\nanswer")
    table = plain_table(title, "Method", "History", *figures, text_columns=2)
    for each in result.scores:
        percents = map(_figure, (each.error_pct, each.coverage_pct, each.width_pct))
        table.add_row(
            each.method, each.condition, f"{each.life_share:.0%}", *percents, str(each.unanswered)
        )
    yield table


def federated_scores(result: "FederatedResult") -> Iterator[RenderableType]:
    table = plain_table("Health error on cells left out", "Model", "Points")
    table.add_row("Before", _figure(result.before, 2))
    table.add_row(
        f"After {result.rounds} rounds, epsilon {result.epsilon:.2f}", _figure(result.private, 2)
    )
    table.add_row("The same without noise", _figure(result.without_noise, 2))
    yield table
    yield Text(f"The check set rejected {result.rounds_rejected} private round(s), over all folds.")


def curve_name(curve: "Curve") -> str:
    if curve.noise_multiplier is None:
        return "No DP"
    return f"Noise {curve.noise_multiplier:g}, epsilon {curve.epsilon:.1f}"


def paper_curves(curves: Sequence["Curve"]) -> Iterator[RenderableType]:
    table = plain_table(
        "MSE of the discharged series, on cells left out",
        "Epoch",
        *(f" {curve_name(each)}" for each in curves),
    )
    for epoch, errors in enumerate(zip(*(each.mse for each in curves), strict=True)):
        table.add_row(str(epoch), *(f"{each:.4f}" for each in errors))
    yield table
