"""The report's plots. No name from a file goes into one: stations are numbered by rank."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from agent.vehicle.ranking import Entry
from cloudletchain.demo.tables import errors_min
from cloudletchain.reports.plots import BLUE, GREY, PALE_BLUE
from common.geo import KM_PER_DEGREE, Located
from common.site import Site
from firmware_sim.demo.batteries import BatterySummary
from firmware_sim.demo.scoring import Accuracy

INK, LAND, PURPLE, ORANGE = "#111a22", "#f3f5f7", "#6b3fb0", "#c77700"
# As on the driver's page: each kind's name, colour and shape.
KINDS = {"charger": ("Charger", BLUE, "o"), "fuel": ("Forecourt", PURPLE, "s")}
MAP_INCHES = (9.0, 5.6)
BATTERIES_ACROSS = 3


def town(car: Located, sites: Sequence[Site], numbered: Mapping[int, Entry]) -> Figure:
    """In kilometres from the car, and wide enough for every numbered station."""

    def km(place: Located) -> tuple[float, float]:
        east = (place.longitude - car.longitude + 180) % 360 - 180
        north = place.latitude - car.latitude
        return east * KM_PER_DEGREE * math.cos(math.radians(car.latitude)), north * KM_PER_DEGREE

    axes = (figure := Figure(MAP_INCHES, layout="constrained")).subplots()
    # Under the numbers, and large enough to show around one.
    axes.plot(0, 0, "D", color=INK, markersize=18, mec="white", zorder=2.5, label="Car")
    for kind, (name, colour, shape) in KINDS.items():
        places = np.reshape([km(site) for site in sites if site.kind == kind], (-1, 2))
        axes.plot(*places.T, shape, color=colour, alpha=0.45, markeredgewidth=0, label=name)
        best = [(rank, km(entry)) for rank, entry in numbered.items() if entry.kind == kind]
        for _, (east, north) in best[:1]:
            axes.plot([0, east], [0, north], ":", color=colour)
        for rank, place in best:
            # The better of two that overlap lies on top.
            layer = 3 + 1 / rank
            axes.plot(*place, shape, color=colour, markersize=19, mec="white", zorder=layer)
            style = {"color": "white", "weight": "bold", "ha": "center", "va": "center_baseline"}
            axes.annotate(str(rank), place, zorder=layer, **style)  # type: ignore[arg-type]
    shape_of_map = MAP_INCHES[0] / (MAP_INCHES[1] - 0.6)
    needed = (max(abs(x) / shape_of_map, abs(y)) for x, y in map(km, numbered.values()))
    reach_km = max(1.0, 1.3 * max(needed, default=0.0))
    axes.set(xlim=(-reach_km * shape_of_map, reach_km * shape_of_map), ylim=(-reach_km, reach_km))
    for radius_km in (each for each in axes.get_xticks() if each > 0):
        axes.add_patch(Circle((0, 0), radius_km, fill=False, color=GREY, alpha=0.35, zorder=0))
    axes.set(aspect="equal", facecolor=LAND, xlabel="Kilometres east", ylabel="Kilometres north")
    return figure


def errors(accuracy: Accuracy) -> Figure:
    axes = (figure := Figure((9, 2.6), layout="constrained")).subplots()
    minutes = errors_min(accuracy)
    series = (("By itself", PALE_BLUE), ("With each car's own habit", BLUE))
    for column, (label, colour) in enumerate(series):
        bars = {
            row + 0.38 * (column - (len(off) - 1) / 2): off[column]
            for row, off in enumerate(minutes.values())
            if column < len(off)
        }
        drawn = axes.barh(list(bars), list(bars.values()), 0.36, color=colour, label=label)
        axes.bar_label(drawn, fmt="{:.1f}", padding=3)
    axes.set_yticks(range(len(minutes)), list(minutes))
    axes.invert_yaxis()
    axes.set_xlabel("Mean error in charging time, minutes")
    return figure


def batteries(summaries: Sequence[BatterySummary]) -> Figure:
    rows = math.ceil(len(summaries) / BATTERIES_ACROSS)
    figure = Figure((9, 0.7 + 2 * rows), layout="constrained")
    grid = figure.subplots(rows, BATTERIES_ACROSS, sharey=True, squeeze=False)
    for axes, each in zip(grid.flat, summaries, strict=False):
        report, end = each.report, each.report.end_of_life
        _, cycles, health = np.reshape(report.history, (-1, 3)).T
        axes.plot(cycles, health, color=BLUE, linewidth=0.9, label="Estimated")
        axes.plot(report.cycles, each.true_soh, "x", color=INK, zorder=3, label="True today")
        if (life := report.rul_cycles) is not None and report.soh is not None:
            now, soh = report.cycles, report.soh
            axes.plot([now, now + life.median], [soh, end], "--", color=ORANGE, label="Forecast")
            corners = [now, now + life.low, now + life.high], [soh, end, end]
            axes.fill(*corners, color=ORANGE, alpha=0.2, linewidth=0, label="80 % interval")
        axes.axhline(end, color=GREY, linestyle=":", label="End of life")
        axes.set_title(each.car, fontsize="medium", loc="left")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for spare in grid.flat[len(summaries) :]:
        spare.set_axis_off()
    figure.supxlabel("Full cycles", fontsize="medium")
    figure.supylabel("Share of rated capacity", fontsize="medium")
    return figure
