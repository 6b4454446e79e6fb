"""What the `battery` commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain.options import require_range
from common.errors import InputError

if TYPE_CHECKING:
    from firmware_sim.battery.laboratory import LabCell

EXTRAS = {"train": ("torch", "opacus", "onnx", "onnxscript", "sklearn"), "simulate": ("pybamm",)}

Cells = Annotated[
    list[Path] | None,
    typer.Option(metavar="FOLDER", help="Logs in timeseries/, and a capacity.csv. Repeatable."),
]
Ratings = Annotated[
    list[float] | None, typer.Option("--rated-ah", help="Once, or once for each --cells.")
]
ModelFolder = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="From `battery train`. By default, the shipped one."),
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf to draw.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Never for privacy noise.")]


def require_extra(extra: str) -> None:
    if not all(map(find_spec, EXTRAS[extra])):
        raise InputError(f"this needs the `{extra}` extra: pip install '.[{extra}]'")


def require_rating(rated_ah: float) -> None:
    from common.battery.pack import MAX_RATED_AH, MIN_RATED_AH

    require_range("--rated-ah", rated_ah, MIN_RATED_AH, MAX_RATED_AH)


def require_end_of_life(end_of_life: float) -> None:
    from common.battery.pack import HIGHEST_END_OF_LIFE, LOWEST_END_OF_LIFE

    require_range("--end-of-life", end_of_life, LOWEST_END_OF_LIFE, HIGHEST_END_OF_LIFE)


def require_plot(path: Path | None) -> None:
    """Before the work, which may take minutes."""
    if path is not None and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path}: name a .png, .svg or .pdf file")
    if path is not None and not path.absolute().parent.is_dir():
        raise InputError(f"--plot {path}: its folder does not exist")


def read_sources(folders: list[Path] | None, ratings: list[float] | None) -> list[list["LabCell"]]:
    from firmware_sim.battery.laboratory import read_cells

    folders, ratings = folders or [], ratings or []
    if folders and len(ratings) not in (1, len(folders)):
        raise InputError("give --rated-ah once, or once for each --cells")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("--cells: a folder is named twice")
    for rated_ah in ratings:
        require_rating(rated_ah)
    return [read_cells(folder, ratings[at % len(ratings)]) for at, folder in enumerate(folders)]


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[float], None]]:
    """On standard error. Gives a function that takes the fraction done."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(what, total=1.0)
        yield lambda share: bar.update(task, completed=share)
        bar.update(task, completed=1.0)
