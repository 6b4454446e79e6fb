"""The `doctor` command: what keeps a daemon from working, and how to mend it."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options

if TYPE_CHECKING:
    from common.findings import Finding

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def _show(finding: "Finding") -> None:
    state = typer.style(f"{finding.state:8}", fg=COLOURS[finding.state])
    typer.echo(f"{state} {finding.check}: {finding.detail}")
    if finding.remedy is not None:
        typer.echo(textwrap.indent(finding.remedy, " " * 9))


def doctor(
    config: options.ConfigFile,
    wait_s: Annotated[
        float, typer.Option(help="How long to listen for the cloudlets, the bus and the GPS.")
    ] = 5,
    as_json: options.AsJson = False,
) -> None:
    """Check a vehicle, station or cloudlet, running or not, and say how to mend what fails."""
    from cloudletchain.doctor.examination import examine

    options.require_range("--wait-s", wait_s, 0.1, 600)
    findings = []
    for finding in examine(config, wait_s):
        findings.append(finding)
        if not as_json:
            _show(finding)
    is_healthy = all(finding.state != "failed" for finding in findings)
    if as_json:
        options.print_json({"healthy": is_healthy, "findings": findings})
    if not is_healthy:
        raise typer.Exit(1)
