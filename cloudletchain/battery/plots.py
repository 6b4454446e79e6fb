"""Plots, drawn to a file with no display."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cloudletchain.battery.study_views import curve_name
from common.battery.prediction import Prediction
from common.database import naming_errors

if TYPE_CHECKING:
    from firmware_sim.battery.paper import Curve


def _save(figure: Figure, path: Path) -> None:
    (axes,) = figure.axes
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    with naming_errors(path):
        figure.savefig(path, dpi=150, bbox_inches="tight")


def plot_fade(result: Prediction, title: str, path: Path) -> None:
    axes = (figure := Figure((8, 4))).subplots()
    cycles, end = [each.cycle for each in result.estimates], result.end_of_life
    alone = [each.soh_alone or float("nan") for each in result.estimates]
    axes.plot(cycles, alone, ".", color="C0", alpha=0.3, label="Each cycle")
    axes.plot(cycles, [each.soh for each in result.estimates], color="C0", label="Median of 10")
    axes.axhline(end, color="grey", linestyle=":", label="End of life")
    if (life := result.rul_cycles) is not None and life.high:
        now, soh = cycles[-1], result.estimates[-1].soh
        axes.plot([now, now + life.median], [soh, end], "--", color="C1", label="Forecast")
        corners = [now, now + life.low, now + life.high], [soh, end, end]
        axes.fill(*corners, color="C1", alpha=0.2, linewidth=0, label="80 % interval")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set(xlabel="Cycle", ylabel="Share of rated capacity")
    axes.set_title(title if cycles else f"{title}: out of range", parse_math=False)
    _save(figure, path)


def plot_curves(curves: Sequence["Curve"], path: Path) -> None:
    axes = (figure := Figure((8, 4))).subplots()
    for curve in curves:
        axes.semilogy(curve.mse, label=curve_name(curve))
    axes.set(xlabel="Epoch", ylabel="MSE on cells left out")
    _save(figure, path)
