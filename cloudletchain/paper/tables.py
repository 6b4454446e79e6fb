"""The report's tables and findings as plain text, for the page and the terminal alike."""

from collections.abc import Mapping

from cloudletchain.paper import printed
from cloudletchain.paper.result import PaperResult
from cloudletchain.reports.markup import Table
from firmware_sim.evaluation.metrics import Figures
from firmware_sim.evaluation.paper.spread import Spread
from firmware_sim.evaluation.paper.timings import Timings

PRODUCT = "cloudletchain"
BASELINES = ("eft", "rt")
# The columns of Table 2, each with its heading and format.
COLUMNS = {
    "waiting_probability": ("Waiting probability", ".3f"),
    "total_cost": ("Total cost", ".2f"),
    "parking_cost": ("Parking cost", ".3f"),
    "time_utilisation": ("Time utilisation", ".3f"),
    "hourly_revenue": ("Hourly revenue", ",.1f"),
}
WAITS = {"mean_wait_min": ("Mean wait, min", ".2f"), "rho": ("Rho, min", ".2f")}
SPREAD = ("Least, ms", "Median, ms", "Mean, ms", "Greatest, ms")
QUICK_WARNING = "This is the reduced run: it shows that the experiments work, and is no result."


def savings_of(policies: Mapping[str, Figures | printed.Row]) -> dict[str, float]:
    ours = policies[PRODUCT].total_cost
    return {name: 1 - ours / policies[name].total_cost for name in BASELINES}


def headline(result: PaperResult) -> Table:
    theirs, timings = savings_of(printed.TABLE_2), result.timings
    rows: list[tuple[str, ...]] = [
        (f"Cost saved against {name.upper()}", f"{saving:.1%}", f"{theirs[name]:.1%}")
        for name, saving in result.savings.items()
    ]
    waiting = (each[PRODUCT].waiting_probability for each in (result.policies, printed.TABLE_2))
    most = timings.with_cloudlets[-1]
    rows += [
        ("Waiting probability", *(f"{each:.3f}" for each in waiting)),
        (
            "Latency with a central node",
            _typical(timings.central.time),
            _seconds(printed.CENTRAL_LATENCY_S),
        ),
        (
            f"Latency with {most.nodes} cloudlets",
            _typical(most.time),
            _seconds(printed.LATENCY_S.get(most.nodes)),
        ),
    ]
    return Table("Beside the paper", ("", "Measured", "Printed"), rows)


def _typical(time: Spread) -> str:
    """The paper's figure is a mean, which a few slow requests can move far."""
    return f"mean {time.mean_s:.2f} s\nmedian {time.median_s:.2f} s"


def _seconds(printed_s: float | None) -> str:
    return "" if printed_s is None else f"{printed_s:g} s"


def _scores(
    title: str,
    policies: Mapping[str, Figures | printed.Row],
    columns: Mapping[str, tuple[str, str]],
    *,
    with_intervals: bool = False,
) -> Table:
    def cell(scores: Figures | printed.Row, name: str, form: str) -> str:
        mean = format(getattr(scores, name), form)
        if not with_intervals or isinstance(scores, printed.Row):
            return mean
        low, high = scores.intervals[name]
        return f"{mean}\n{max(low, 0):{form}} to {high:{form}}"

    rows = [
        (policy, *(cell(scores, name, form) for name, (_, form) in columns.items()))
        for policy, scores in policies.items()
    ]
    return Table(title, ("Policy", *(heading for heading, _ in columns.values())), rows)


def measured_table_2(result: PaperResult, *, with_intervals: bool) -> Table:
    return _scores("Table 2, measured", result.policies, COLUMNS, with_intervals=with_intervals)


def printed_table_2() -> Table:
    return _scores("Table 2, as printed", printed.TABLE_2, COLUMNS)


def waits(result: PaperResult, *, with_intervals: bool) -> Table:
    return _scores("Waits", result.policies, WAITS, with_intervals=with_intervals)


def run_times(timings: Timings) -> Table:
    headers = ("Cars, stations", "Visits learned from", "One round, s", "A list for each car, s")
    rows: list[tuple[str, ...]] = [
        (
            f"{each.cars}, {each.stations} + {each.stations}",
            str(each.visits_matched),
            f"{each.round_s:.1f}",
            f"{each.lists_s:.1f}",
        )
        for each in timings.run_times
    ]
    return Table("Processor time of all parties together", headers, rows)


def _milliseconds(time: Spread) -> tuple[str, ...]:
    seconds = (time.least_s, time.median_s, time.mean_s, time.greatest_s)
    return tuple(f"{1000 * each:,.0f}" for each in seconds)


def latencies(timings: Timings) -> Table:
    named = [
        ("1, central", timings.central, printed.CENTRAL_LATENCY_S),
        ("1, in town", timings.one_in_town, None),
        *((str(n.nodes), n, printed.LATENCY_S.get(n.nodes)) for n in timings.with_cloudlets),
    ]
    rows = [
        (name, f"{each.links.car_ms:g}", *_milliseconds(each.time), _seconds(theirs))
        for name, each, theirs in named
    ]
    return Table("From request to list", ("Nodes", "Car's link, ms", *SPREAD, "Printed"), rows)


def block_times(timings: Timings) -> Table:
    rows = [(str(each.cloudlets), *_milliseconds(each.time)) for each in timings.block_times]
    return Table("From transaction to final block", ("Cloudlets", *SPREAD), rows)
