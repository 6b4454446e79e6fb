"""`audit drill` and `audit report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options
from cloudletchain.battery import shared_options as shared
from cloudletchain.daemons import asking
from common.errors import InputError

if TYPE_CHECKING:
    from firmware_sim.audit.victim import Victim


def drill(
    clean_runs: Annotated[int, typer.Option(min=0, max=10**6, help="Updates with no fault.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """Put each known kind of fault into real agents, and see it blocked. Exits with 1 if not."""
    from cloudletchain.audit.views import drill_view
    from cloudletchain.simulations import with_broker
    from firmware_sim.audit.drill import run_drill

    with shared.progress_bar("Drill") as progress:
        result = with_broker(lambda broker: run_drill(broker, clean_runs, progress), logs=False)
    if as_json:
        options.print_json(result)
    else:
        options.show(drill_view(result))
    if result.false_alarms or not all(result.faults.values()):
        raise typer.Exit(1)


def _from_car(config: Path) -> "Victim":
    import msgspec

    from agent.battery.job import Job
    from firmware_sim.audit.victim import Victim

    with asking(config, "vehicle") as ask:
        return Victim.of_job(msgspec.convert(ask({"type": "battery_sample"}), Job))


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML page to write.")],
    file: Annotated[
        Path | None, typer.Argument(help="A battery log, in place of --config.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A running car's TOML file.")] = None,
    rated_ah: Annotated[float | None, typer.Option(help="Of the log's battery.")] = None,
    cells_in_series: Annotated[int, typer.Option(min=1, max=1000, help="Of a pack.")] = 1,
    model: shared.ModelFolder = None,
    windows: Annotated[int, typer.Option(min=1, max=64, help="How many to attack.")] = 16,
    iterations: Annotated[int, typer.Option(min=10, max=10_000, help="Of each search.")] = 300,
    seed: shared.Seed = 1,
    as_json: options.AsJson = False,
) -> None:
    """Show what an update would leak of your own battery's signals, with and without noise."""
    shared.require_extra("train")
    from cloudletchain.audit.page import page_of
    from cloudletchain.audit.views import report_view
    from common.battery.health import HealthModel
    from common.battery.pack import Pack
    from common.battery.runtime import SHIPPED
    from common.files.battery_logs import read_battery_log
    from common.private_files import write_private
    from firmware_sim.audit.leakage import measure_leakage
    from firmware_sim.audit.victim import Victim

    if out.suffix.lower() not in (".html", ".htm") or not out.absolute().parent.is_dir():
        raise InputError(f"--out {out}: name an .html file in a folder that exists")
    if config is not None and (file, rated_ah, model) == (None, None, None):
        victim, source = _from_car(config), "this car"
    elif config is None and file is not None and rated_ah is not None:
        shared.require_rating(rated_ah)
        loaded, log = HealthModel.load(model or SHIPPED), read_battery_log(file)[0]
        victim, source = Victim.of_log(log, Pack(rated_ah, cells_in_series), loaded), file.name
    else:
        raise InputError("give a car's --config, or a log with its --rated-ah")
    with shared.progress_bar("Attacking") as progress:
        leakage = measure_leakage(victim, windows, iterations, seed, progress)
    # It shows real signals.
    write_private(out, page_of(leakage, source).encode())
    if as_json:
        options.print_json(leakage.summary)
    else:
        options.show(report_view(leakage.summary))
        print(f"Written to {out}.")
