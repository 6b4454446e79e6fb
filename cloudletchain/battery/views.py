"""A battery's health and life, as people read them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from cloudletchain.views import counts_in_words, life_in_words, plain_table

if TYPE_CHECKING:
    from agent.audit.log import Budget
    from agent.battery.report import HealthReport
    from common.battery.life import Life
    from common.battery.prediction import Prediction

ROWS = 12
BAR_WIDTH = 40
ANCHORED = "The level is set by the log's own deep charges."
FROM_SIGNALS = "From signals alone: on a make that the model has not seen, it can be 10 points off."


def _life_line(end_of_life: float, lives: Mapping[str, "Life | None"]) -> Text:
    known = [f"{life_in_words(life)} {unit}" for unit, life in lives.items() if life is not None]
    if not known:
        return Text(
            "Life left: unknown. The history is too short, level, uncertain or out of range."
        )
    if not any(life.high for life in lives.values() if life is not None):
        return Text(f"Life left: none. It is below {end_of_life:.0%} of its rated capacity.")
    return Text(f"Life left to {end_of_life:.0%}, with its 80 % interval: {'; '.join(known)}.")


def prediction_view(result: "Prediction", skipped: Mapping[str, int]) -> Iterator[RenderableType]:
    if estimates := result.estimates:
        table = plain_table("Health, as a share of rated capacity", "Cycle", "Health", "")
        table.columns[2].justify = "left"
        for at in sorted({round(row * (len(estimates) - 1) / (ROWS - 1)) for row in range(ROWS)}):
            each = estimates[at]
            table.add_row(
                str(each.cycle),
                f"{each.soh:.0%} ± {100 * each.spread:.0f}",
                " " + "█" * round(BAR_WIDTH * each.soh),
            )
        yield table
        yield Text(ANCHORED if result.is_anchored else FROM_SIGNALS)
        yield _life_line(result.end_of_life, {"cycles": result.rul_cycles})
    if result.out_of_range:
        count = len(result.out_of_range)
        yield Text(
            f"Out of range: {count:,} of {count + len(estimates):,} cycles are unlike what the "
            "model was trained on, or say too little. Check the rating, the cells in series, and "
            "that positive current charges. LFP is not covered.",
            "yellow",
        )
    if skipped:
        yield Text(f"Rows skipped: {counts_in_words(skipped)}.")


def health_view(report: "HealthReport") -> Iterator[RenderableType]:
    health: str = report.state
    if report.soh is not None and report.spread is not None:
        health = f"{report.soh:.0%} ± {100 * report.spread:.0f} of rated capacity"
    yield Text(f"Health: {health}, after {report.cycles:,.0f} full cycles (model: {report.model}).")
    if report.measured_soh is not None:
        yield Text(f"By deep charges or the BMS: {report.measured_soh:.1%}.")
    lives = {"cycles": report.rul_cycles, "km": report.rul_km, "months": report.rul_months}
    yield _life_line(report.end_of_life, lives)
    if (budget := report.training) is not None:
        yield from budget_view(budget)


def budget_view(budget: "Budget") -> Iterator[RenderableType]:
    yield Text(
        f"Battery: {budget.updates_sent} update(s) sent. No window has spent more than epsilon "
        f"{budget.epsilon_spent:.2f} of its {budget.epsilon_limit:g}, at delta {budget.delta:g}. "
        f"{budget.windows_left} of {budget.windows} windows have budget left, for up to "
        f"{budget.updates_left} more updates."
    )
    if budget.refusal is not None:
        yield Text(f"It takes no part in training: {budget.refusal}.", "yellow")
