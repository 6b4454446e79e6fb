"""The `cloudletchain` command. Each subcommand imports what it needs only when it runs."""

import io
import sys

import typer

from cloudletchain import daemons, membership, simulations, upkeep
from cloudletchain.audit import audit
from cloudletchain.battery import battery
from cloudletchain.data import data
from cloudletchain.doctor import doctor
from cloudletchain.evaluation import evaluate
from cloudletchain.init import init
from cloudletchain.ledger import ledger
from cloudletchain.rig import rig

app = typer.Typer(
    help="Sends electric and hybrid cars to the station that costs them least, learning privately.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and so keys.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _print_any_name() -> None:
    # Names come from files, and a terminal in an old locale cannot show them all.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (
    *(simulations.demo, simulations.fit, evaluate, daemons.recommend, init, doctor),
    *(membership.invite, membership.enrol, membership.members, membership.revoke),
    *(upkeep.deal, upkeep.rollback, upkeep.broker_files),
):
    app.command()(command)
for group in (daemons.agent, daemons.node, audit, ledger, battery, rig, data):
    app.add_typer(group)
