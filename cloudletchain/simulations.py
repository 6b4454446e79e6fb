"""The commands that simulate their parties on this machine: `demo` and `fit`."""

import logging
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from cloudletchain import options
from common.errors import InputError
from common.logs import log_to_stderr

if TYPE_CHECKING:
    from common.brokers import Broker
    from common.files.parties import PartyTable
    from common.model.schema import Party

# Every station is a connection, a database and a share of each round's work in one process.
MAX_DEMO_STATIONS = 500

T = TypeVar("T")


def with_broker(run: Callable[["Broker"], Awaitable[T]], *, logs: bool = True) -> T:
    import asyncio

    from firmware_sim.broker import embedded_broker

    async def main() -> T:
        async with embedded_broker() as broker:
            return await run(broker)

    log_to_stderr(logging.WARNING if logs else logging.CRITICAL)
    return asyncio.run(main())


def demo(
    visits: options.VisitsFile = None,
    stations: options.StationFiles = None,
    days: Annotated[float, typer.Option(help="How many days to learn from.")] = 14,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    seed: Annotated[int, typer.Option(help="For what is generated; never for keys or noise.")] = 1,
    cloudlets: options.Cloudlets = 4,
    solver: options.SolverName = "newton",
    key_bits: options.KeyBits = options.DEFAULT_KEY_BITS,
    out: Annotated[Path | None, typer.Option(help="Where to put the report and databases.")] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Then keep the town running behind both pages.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65534, help="For the driver's page; the operator's is the next."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a whole federation on loopback: rank, learn under encryption, rank again."""
    from cloudletchain.demo.run import Run, listen_for_pages
    from common.files.stations import read_stations
    from common.files.visits import read_visits
    from firmware_sim.demo.run import found_for
    from firmware_sim.replay import replay_log
    from firmware_sim.town import generate_town

    def say(step: str) -> None:
        print(f"[{time.monotonic() - started_at:5.1f} s] {step}", file=sys.stderr)

    started_at = time.monotonic()
    options.require_range("--days", days, 0.1, 366)
    if port is not None and not serve:
        raise InputError("--port goes with --serve")
    # Now, so that a port that is taken does not show only after a minute's work.
    listeners = listen_for_pages(port) if serve else ()
    if visits is not None and stations:
        log = read_visits(visits, date_order, timezone)
        scenario = replay_log(log, read_stations(stations), days=days, seed=seed, source=visits)
    elif visits is None and not stations:
        scenario = generate_town(seed, days)
    else:
        raise InputError("--visits and --stations go together")
    if len(scenario.sites) > MAX_DEMO_STATIONS:
        raise InputError(
            f"--stations: {len(scenario.sites)} sites; the demo takes {MAX_DEMO_STATIONS}"
        )
    founding = found_for(scenario, cloudlets=cloudlets, key_bits=key_bits, solver=solver)
    folder = options.new_results_folder("demo", out)

    say(f"Founded a federation of {len(scenario.cars)} cars and {len(scenario.sites)} stations")
    run = Run(scenario, founding, folder, seed, listeners, as_json, say)
    with_broker(run.play)


def fit(
    vehicle: Annotated[Path, typer.Option(help="The vehicle's table: id and features.")],
    charger: Annotated[Path, typer.Option(help="The charger's table: id, features and label.")],
    ridge: Annotated[float, typer.Option(help="Lambda in 1/2 sum d^2 + lambda/2 |theta|^2.")],
    fuel: Annotated[Path | None, typer.Option(help="A fuel station's table, likewise.")] = None,
    noise_multiplier: Annotated[
        float | None, typer.Option(help="Noise over sensitivity. By default, that for epsilon 4.")
    ] = None,
    key_bits: options.KeyBits = options.DEFAULT_KEY_BITS,
    as_json: options.AsJson = False,
) -> None:
    """Fit a ridge regression across two or three tables, through the encrypted protocol."""
    from cloudletchain.views import fit_view
    from common.files.parties import read_party
    from firmware_sim.fit import run

    options.require_range("--ridge", ridge, 0, 1e12)
    if noise_multiplier is not None:
        options.require_range("--noise-multiplier", noise_multiplier, 1e-12, 1e12)
    paths: dict[Party, Path | None] = {"vehicle": vehicle, "charger": charger, "fuel": fuel}
    tables: dict[Party, PartyTable] = {
        party: read_party(path, labelled=party != "vehicle")
        for party, path in paths.items()
        if path
    }
    if not set.intersection(*(set(table.ids) for table in tables.values())):
        named = ", ".join(str(path) for path in paths.values() if path)
        raise InputError(f"{named}: no id is in every table, so there is nothing to fit")
    result = with_broker(
        lambda broker: run.fit(
            tables, broker, ridge=ridge, noise_multiplier=noise_multiplier, key_bits=key_bits
        )
    )
    if as_json:
        options.print_json(result)
    else:
        options.show(fit_view(result))
