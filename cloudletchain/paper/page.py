"""The report as one HTML page, with its plots inside it and no script."""

import os
import platform
from pathlib import Path

from cloudletchain.paper import plots, tables
from cloudletchain.paper.result import PaperResult
from cloudletchain.reports.markup import bullets, element, page, table
from cloudletchain.reports.plots import image
from common.founding import DEFAULT_T_POOL_S, DEFAULT_WORK_BITS

TEMPLATE = Path(__file__).with_name("page.html")


def page_of(result: PaperResult) -> str:
    timings, with_intervals = result.timings, len(result.seeds) > 1
    run, far, near = timings.run_times[0], timings.central, timings.one_in_town
    return page(
        "The paper's experiments",
        TEMPLATE,
        warning=element("p", element("mark", tables.QUICK_WARNING)) if result.quick else "",
        headline=table(tables.headline(result)),
        seeds=", ".join(map(str, result.seeds)),
        provenance=bullets(result.provenance),
        costs_plot=image(plots.costs(result.policies), "Cost saved against each other policy"),
        measured=table(tables.measured_table_2(result, with_intervals=with_intervals)),
        printed=table(tables.printed_table_2()),
        waits=table(tables.waits(result, with_intervals=with_intervals)),
        run_times_plot=image(plots.run_times(timings), "Run time against the number of parties"),
        run_times=table(tables.run_times(timings)),
        key_bits=run.key_bits,
        cloudlets=run.cloudlets,
        latencies_plot=image(plots.latencies(timings), "Latency against the number of nodes"),
        latencies=table(tables.latencies(timings)),
        requests=far.time.samples,
        stations=min(each.stations for each in timings.latencies),
        zones=far.zones,
        far_car_ms=f"{far.links.car_ms:g}",
        far_wired_ms=f"{far.links.wired_ms:g}",
        near_car_ms=f"{near.links.car_ms:g}",
        near_wired_ms=f"{near.links.wired_ms:g}",
        block_times_plot=image(plots.block_times(timings), "Block time against cloudlets"),
        block_times=table(tables.block_times(timings)),
        blocks=timings.block_times[0].time.samples,
        work_bits=DEFAULT_WORK_BITS,
        t_pool_s=f"{DEFAULT_T_POOL_S:g}",
        machine=f"{os.cpu_count()} {platform.machine()} cores",
        load=f"{timings.load_average:.1f}",
        python=platform.python_version(),
    )
