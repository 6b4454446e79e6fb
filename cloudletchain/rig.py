"""`rig`: the hardware-in-the-loop rig."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options

if TYPE_CHECKING:
    from firmware_sim.rig.run import Outcome

rig = typer.Typer(name="rig", help="The hardware-in-the-loop rig.", no_args_is_help=True)


def _tell(outcome: "Outcome") -> None:
    cause = f": {outcome.cause}" if outcome.cause else ""
    print(f"{outcome.result:>7} {outcome.seconds:5.1f} s  {outcome.name}{cause}", file=sys.stderr)


@rig.command("run")
def run(
    scenarios: Annotated[list[Path], typer.Argument(help="TOML files, or shipped ones by name.")],
    junit: Annotated[Path | None, typer.Option(help="By default, junit.xml by the logs.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where to put a new folder of logs.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Play scenarios against real agents and cloudlets. Exits with 1 if a step fails."""
    import asyncio
    import signal

    from common.database import naming_errors
    from firmware_sim.rig.junit import junit_xml
    from firmware_sim.rig.run import Report, run_scenario
    from firmware_sim.rig.scenario import load_scenario

    loaded = [(path, load_scenario(path)) for path in scenarios]
    folder = options.new_results_folder("rig", out)
    junit, reports = junit or folder / "junit.xml", list[Report]()
    with naming_errors(junit):
        junit.write_bytes(junit_xml(reports))
    # As Ctrl-C does, so that the daemons are stopped too. A background job starts deaf to that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    for number, (path, scenario) in enumerate(loaded, 1):
        print(path, file=sys.stderr)
        (logs := folder / f"{number}-{path.stem}").mkdir()
        reports.append(asyncio.run(run_scenario(path.stem, scenario, logs, _tell)))
        with naming_errors(junit):
            junit.write_bytes(junit_xml(reports))
    passed = sum(report.passed for report in reports)
    if as_json:
        options.print_json({"scenarios": reports, "junit": str(junit)})
    else:
        print(f"{passed} of {len(reports)} scenario(s) passed. See {junit}, and logs in {folder}")
    raise typer.Exit(passed < len(reports))


@rig.command("list")
def list_shipped() -> None:
    """Print the shipped scenarios' files, to run by name or to copy."""
    from firmware_sim.rig.scenario import SHIPPED

    print(*sorted(SHIPPED.glob("*.toml")), sep="\n")
