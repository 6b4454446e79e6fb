"""The audit's results, as people read them."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from cloudletchain.battery.views import budget_view
from cloudletchain.views import plain_table

if TYPE_CHECKING:
    from agent.audit.log import AuditLog
    from firmware_sim.audit.drill import DrillResult
    from firmware_sim.audit.leakage import Summary


def log_view(log: "AuditLog", last: int) -> Iterator[RenderableType]:
    table = plain_table("Verdicts", "When (UTC)", "What", "Verdict", "", text_columns=4)
    for each in log.verdicts[-last:]:
        when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(each.at))
        detail = each.detail if each.check is None else f"{each.check} check: {each.detail}"
        style = "bold red" if each.outcome == "failed" else ""
        table.add_row(when, each.subject, Text(each.outcome, style), Text(detail))
    yield table if log.verdicts else Text("The gate has had nothing to judge yet.")
    if log.failure is not None:
        yield Text(f"Nothing is uploaded until `audit clear`: {log.failure.detail}.", "bold red")
    if (spent := log.visits) is None:
        yield Text(
            "A station spends no budget: its receipts are encrypted, and cars add the noise."
        )
    else:
        yield Text(
            f"Visits: {spent.visits_used} used in {spent.uploads} upload(s), and "
            f"{spent.visits_waiting} waiting. Each is used once, at epsilon "
            f"{spent.epsilon_per_visit:.1f} and delta {spent.delta:g}. All of them together come "
            f"to epsilon {spent.epsilon_all_visits:.0f}, which has no limit."
        )
    if log.battery is not None:
        yield from budget_view(log.battery)


def drill_view(result: "DrillResult") -> Iterator[RenderableType]:
    table = plain_table(
        "Each fault, and the check that stopped it",
        "Fault",
        "Station model",
        "Battery model",
        text_columns=3,
    )
    for fault in result.faults:
        cells = {"station": Text("-"), "battery": Text("-")}
        for each in (each for each in result.trials if each.fault == fault):
            outcome = f"{each.check}, {'latched' if each.is_latched else 'refused'}"
            cells[each.path] = Text(outcome) if each.is_blocked else Text("NOT BLOCKED", "bold red")
        table.add_row(fault, *cells.values())
    yield table
    yield Text(f"{result.false_alarms} false alarm(s) in {result.clean_runs:,} clean runs.")
    if result.left_out:
        yield Text("The battery model was left out: it needs the `train` extra.", "yellow")


def report_view(summary: "Summary") -> Iterator[RenderableType]:
    methods = list(summary.levels[0].attacks)
    table = plain_table("Error of the recovered signal, relative to its size", "Update", *methods)
    for level in summary.levels:
        table.add_row(level.name, *(f"{each.signal_error:.2g}" for each in level.attacks.values()))
    yield table
    yield Text(f"Guessing the mean is off by {summary.error_of_the_mean:.2g}.")
    for each in summary.canaries:
        yield Text(
            f"At noise {each.noise_multiplier:g}, canaries show epsilon {each.estimate:.1f} "
            f"({each.low:.1f} to {each.high:.1f}); the accountant promises {each.promised:.1f}."
        )
