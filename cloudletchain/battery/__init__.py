"""The `battery` commands."""

import typer

from cloudletchain.battery import fleet, modelling, predicting

battery = typer.Typer(name="battery", help="Battery health and life.", no_args_is_help=True)
for command in (
    *(predicting.predict, fleet.status, fleet.publish),
    *(modelling.train, modelling.evaluate, modelling.simulate),
):
    battery.command()(command)
