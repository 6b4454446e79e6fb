"""The `audit` commands."""

import typer

from cloudletchain.audit import device, trials

audit = typer.Typer(name="audit", help="An agent's audit gate.", no_args_is_help=True)
for command in (device.log, device.clear, trials.drill, trials.report):
    audit.command()(command)
