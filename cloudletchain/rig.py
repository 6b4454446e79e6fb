"""`rig`: the hardware-in-the-loop rig."""

import typer

rig = typer.Typer(name="rig", help="The hardware-in-the-loop rig.", no_args_is_help=True)
