"""`audit report` as one HTML page, with its plots inside it and no script."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cloudletchain.reports.markup import Html, Table, element, page, table
from cloudletchain.reports.plots import image
from firmware_sim.audit.leakage import Attack, Leakage, Summary

TEMPLATE = Path(__file__).with_name("page.html")
# The paper's Table 1: its mismatch with random updates, and with a probe set.
PRINTED = {
    "No DP": (0.05e-5, 1e-10),
    "Noise 1.1": (0.08e-5, 0.02e-8),
    "Noise 1.15": (0.15e-5, 0.1e-8),
}
SMALLEST_SHOWN = 1e-9


def _signals(leakage: Leakage) -> Html:
    levels, length = leakage.summary.levels, len(leakage.true)
    figure = Figure((12, 4.6), layout="constrained")
    grid, along = (
        figure.subplots(2, len(levels), sharex=True, sharey="row"),
        100 * leakage.step * np.arange(length),
    )
    for row, (signal, label) in enumerate(((1, "Volts per cell"), (0, "C-rate"))):
        for at, axes in enumerate(grid[row]):
            axes.plot(
                along, leakage.true[:, signal], color="black", linewidth=4, alpha=0.3, label="True"
            )
            axes.plot(along, leakage.mean[:length, signal], ":", color="black", label="The mean")
            for method, course in leakage.courses.items():
                axes.plot(along, course.recovered[at, :length, signal], linewidth=1, label=method)
            grid[0, at].set_title(levels[at].name)
        both = np.concatenate([leakage.true[:, signal], leakage.mean[:length, signal]])
        margin = max(float(np.ptp(both)), 0.1)
        grid[row, 0].set(ylabel=label, ylim=(both.min() - margin, both.max() + margin))
    figure.supxlabel("Charge passed, % of rated capacity", fontsize="medium")
    return image(figure, "True and recovered voltage and current, at each level of noise")


def _searches(leakage: Leakage) -> Html:
    searches = {name: each for name, each in leakage.courses.items() if len(each.iterations) > 1}
    figure = Figure((12, 6), layout="constrained")
    grid = figure.subplots(2, len(searches), sharex="col", sharey="row")
    for (upper, lower), (method, course) in zip(grid.T, searches.items(), strict=True):
        for at, level in enumerate(leakage.summary.levels):
            upper.semilogx(course.iterations, course.signal_errors[:, at], label=level.name)
            lower.loglog(course.iterations, course.mismatches[:, at].clip(SMALLEST_SHOWN))
        upper.axhline(
            leakage.summary.error_of_the_mean, color="black", linestyle=":", label="The mean"
        )
        upper.set_title(method)
        lower.set_xlabel("Iteration")
    grid[0, 0].set(ylabel="Signal error", ylim=(-0.05, 2.5 * leakage.summary.error_of_the_mean))
    grid[1, 0].set_ylabel("Gradient mismatch")
    return image(figure, "Signal error and gradient mismatch against iteration")


def _errors(summary: Summary) -> Html:
    def cell(attack: Attack) -> str:
        error = f"{attack.signal_error:.2g}"
        return element("mark", error) if attack.beats_the_mean else error

    rows = (
        (
            level.name,
            *(cell(each) for each in level.attacks.values()),
            f"{summary.error_of_the_mean:.2g}",
        )
        for level in summary.levels
    )
    return table(Table("", ("Update", *summary.levels[0].attacks, "Guessing the mean"), list(rows)))


def _mismatches(summary: Summary) -> Html:
    rows = (
        (
            level.name,
            *(f"{each.mismatch:.3g}" for each in level.attacks.values()),
            f"{level.noise_variance:.3g}",
            " / ".join(f"{each:.2g}" for each in PRINTED.get(level.name, ())),
        )
        for level in summary.levels
    )
    beside = ("The noise's variance", "Printed: random / probes")
    return table(Table("", ("Update", *summary.levels[0].attacks, *beside), list(rows)))


def page_of(leakage: Leakage, source: str) -> str:
    summary = leakage.summary
    leaking = [
        level.name.lower().replace("dp", "DP")
        for level in summary.levels
        if any(each.beats_the_mean for each in level.attacks.values())
    ]
    headers = ("Noise", "Steps", "Canaries, with a 95 % interval", "The accountant")
    canaries = (
        (
            f"{c.noise_multiplier:g}",
            str(c.steps),
            f"{c.estimate:.1f} ({c.low:.1f} to {c.high:.1f})",
            f"{c.promised:.2f}",
        )
        for c in summary.canaries
    )
    return page(
        "What an update would leak",
        TEMPLATE,
        source=source,
        leaking=", ".join(leaking) or "none of the levels tried",
        windows=summary.windows,
        probes=summary.probes,
        errors=_errors(summary),
        signals=_signals(leakage),
        searches=_searches(leakage),
        mismatches=_mismatches(summary),
        canaries=table(Table("", headers, list(canaries))),
    )
