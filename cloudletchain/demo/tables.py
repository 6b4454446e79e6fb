"""The demo's tables and findings as plain text, for the report and the terminal alike."""

from cloudletchain.reports.markup import Table
from cloudletchain.views import counts_in_words, life_in_words
from firmware_sim.demo.run import DemoResult
from firmware_sim.demo.scoring import Accuracy

ENTRIES_PER_KIND = 4
NOT_SCORED = "The fleet has too few charges to score the model on."


def rounds(result: DemoResult) -> Table:
    rows = [
        (
            str(each.round),
            str(each.cohort_size),
            str(each.visits_matched),
            each.battery_verdict or "needs the train extra",
        )
        for each in result.round_summaries
    ]
    return Table("Rounds", ("Round", "Cars in cohort", "Visits matched", "Battery model"), rows)


def errors_min(accuracy: Accuracy) -> dict[str, tuple[float, ...]]:
    """Each estimate's by itself, and then with each car's own habit."""
    return {
        "Nameplate power": (accuracy.nameplate,),
        "The private model": (accuracy.private_without_habit, accuracy.private),
        "The same model on pooled data": (accuracy.pooled_without_habit, accuracy.pooled),
    }


def errors(accuracy: Accuracy) -> Table:
    return Table(
        f"Mean error in charging time, on {accuracy.visits:,} later visits",
        ("Minutes off", "By itself", "With each car's own habit"),
        [(name, *(f"{each:.1f}" for each in off)) for name, off in errors_min(accuracy).items()],
    )


def batteries(result: DemoResult) -> Table:
    rows = []
    for each in result.batteries:
        report = each.report
        health = report.state if report.soh is None else f"{report.soh:.1%}"
        lives = (
            life_in_words(life) if life else "-" for life in (report.rul_km, report.rul_months)
        )
        epsilon = report.training.epsilon_spent if report.training else 0
        rows.append((each.car, health, f"{each.true_soh:.1%}", *lives, f"{epsilon:.1f}"))
    return Table(
        "Batteries, and their life left with its 80 % interval",
        ("Car", "Health", "Truly", "Kilometres", "Months", "Epsilon"),
        rows,
    )


def left_out(result: DemoResult) -> list[str]:
    return [f"Left out: {counts_in_words(result.excluded)}."] if result.excluded else []


def provenance(result: DemoResult) -> list[str]:
    skipped = [f"Rows skipped: {counts_in_words(result.skipped)}."] if result.skipped else []
    return [*result.provenance, *skipped]
