"""The report's plots. Ours are blue, and what the paper prints is grey."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cloudletchain.paper import printed
from cloudletchain.paper.tables import PRODUCT
from cloudletchain.reports.plots import BLUE, GREY, PALE_BLUE
from firmware_sim.evaluation.metrics import Figures
from firmware_sim.evaluation.paper.spread import Spread
from firmware_sim.evaluation.paper.timings import Timings


def _axes() -> tuple[Figure, Axes]:
    figure = Figure((9, 3.4), layout="constrained")
    return figure, figure.subplots()


def costs(policies: Mapping[str, Figures]) -> Figure:
    figure, axes = _axes()
    others = [name for name in policies if name != PRODUCT]
    for shift, label, colour, scores in (
        (-0.2, "Measured", BLUE, policies),
        (0.2, "Printed", GREY, printed.TABLE_2),
    ):
        savings = {
            at + shift: 1 - scores[PRODUCT].total_cost / scores[name].total_cost
            for at, name in enumerate(others)
            if name in scores
        }
        bars = axes.bar(list(savings), list(savings.values()), 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1%}", padding=2)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xticks(range(len(others)), others)
    axes.set_ylabel("Cost saved, against each policy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.margins(y=0.12)
    return figure


def run_times(timings: Timings) -> Figure:
    figure, axes = _axes()
    runs = timings.run_times
    parties = [each.cars + 2 * each.stations for each in runs]
    axes.plot(parties, [each.round_s for each in runs], "o-", color=BLUE, label="One round")
    lists_s = [each.lists_s for each in runs]
    axes.plot(parties, lists_s, "s-", color=PALE_BLUE, label="A list for each car")
    axes.set_xticks(parties, [f"{r.cars} cars\n{r.stations} + {r.stations} stations" for r in runs])
    axes.set(ylabel="Processor seconds, all parties", ylim=(0, None))
    return figure


def _spreads(names: Sequence[str], times: Sequence[Spread], across: str) -> Figure:
    figure, axes = _axes()
    least, median, greatest = (
        [1000 * getattr(each, name) for each in times]
        for name in ("least_s", "median_s", "greatest_s")
    )
    places = range(len(names))
    axes.vlines(places, least, greatest, PALE_BLUE, linewidth=8, label="Least to greatest")
    axes.plot(places, median, "o", color=BLUE, label="Median")
    axes.set_xticks(places, names)
    axes.set(xlabel=across, xlim=(-0.5, len(names) - 0.5))
    axes.set(ylabel="Milliseconds", ylim=(0, 1.08 * max(greatest)))
    return figure


def latencies(timings: Timings) -> Figure:
    names = ["1\ncentral", "1\nin town", *(str(each.nodes) for each in timings.with_cloudlets)]
    return _spreads(names, [each.time for each in timings.latencies], "Nodes")


def block_times(timings: Timings) -> Figure:
    names = [str(each.cloudlets) for each in timings.block_times]
    return _spreads(names, [each.time for each in timings.block_times], "Cloudlets")
