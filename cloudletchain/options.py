"""What the commands share: common options, and the way that results are printed."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from common.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

DEFAULT_KEY_BITS = 3072

ConfigFile = Annotated[Path, typer.Option("--config", help="The daemon's TOML file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
KeyBits = Annotated[int, typer.Option(help="Size of the Paillier key, 2048 to 4096.")]
Cloudlets = Annotated[int, typer.Option(min=1, max=100, help="How many cloudlets.")]
SolverName = Annotated[
    Literal["newton", "gradient"], typer.Option(help="How a round moves the model.")
]


def require_range(option: str, value: float, low: float, high: float) -> None:
    """Unlike typer's own bounds, this also refuses NaN."""
    if not low <= value <= high:
        raise InputError(f"{option} {value:g}: must be from {low:g} to {high:g}")


def log_to_stderr(level: int) -> None:
    # No time stamps: journald adds its own.
    logging.basicConfig(level=level, format="%(levelname)s %(name)s: %(message)s")


def print_json(result: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")


def show(view: Iterable["RenderableType"]) -> None:
    from rich.console import Console, Group

    Console().print(Group(*view))
