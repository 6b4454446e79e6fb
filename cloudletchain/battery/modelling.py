"""The `battery` commands that make models, test them, and make data for them."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cloudletchain import options
from cloudletchain.battery import shared_options as shared
from common.errors import InputError

DEFAULT_STEPS = 16_000

FadeCurves = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Capacities by cell and cycle, for the life model."),
]
SizeName = Annotated[Literal["small", "paper"], typer.Option(help="Of the health model.")]
Steps = Annotated[int, typer.Option(min=20, max=10**6, help="Of 256 windows each.")]
NewFolder = Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder.")]


def train(
    out: NewFolder,
    cells: shared.Cells = None,
    ratings: shared.Ratings = None,
    fade_curves: FadeCurves = None,
    size: SizeName = "small",
    steps: Steps = DEFAULT_STEPS,
    seed: shared.Seed = 1,
    as_json: options.AsJson = False,
) -> None:
    """Train the health model, the life model or both. The other is copied from the shipped one."""
    shared.require_extra("train")
    import numpy as np

    from common.battery.health import shipped_health_model
    from common.battery.life import LIFE_FILE
    from common.battery.runtime import SHIPPED
    from common.battery.windows import SIZES
    from common.private_files import new_folder
    from firmware_sim.battery.corpus import Corpus
    from firmware_sim.battery.life.training import read_fade_curves, train_life
    from firmware_sim.battery.pretraining import pretrain

    if not cells and fade_curves is None:
        raise InputError("give --cells, --fade-curves or both")
    with new_folder(out) as draft:
        measured = [cell for source in shared.read_sources(cells, ratings) for cell in source]
        if fade_curves is None:
            life = (SHIPPED / LIFE_FILE).read_bytes()
        else:
            curves = read_fade_curves(fade_curves, None)
            with shared.progress_bar("Life model") as progress:
                life = train_life(curves, seed=seed, progress=progress)
        (draft / LIFE_FILE).write_bytes(life)
        if measured:
            with shared.progress_bar("Health model") as progress:
                rng = np.random.default_rng(seed)
                corpus = Corpus.of(measured, SIZES[size], rng, steps)
                pretrain(corpus, SIZES[size], steps, rng, progress).save(draft)
        else:
            shipped_health_model().save(draft)
    if as_json:
        options.print_json({"model": str(out), "cells": len(measured)})
    else:
        print(f"Written to {out}.")


def evaluate(
    study: Annotated[
        Literal["health", "life", "federated", "paper"] | None,
        typer.Argument(help="By default `health`, or `life` with --fade-curves."),
    ] = None,
    cells: shared.Cells = None,
    ratings: shared.Ratings = None,
    fade_curves: FadeCurves = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER", help="Score this health model, or `shipped`, and train none."
        ),
    ] = None,
    size: SizeName = "small",
    steps: Steps = DEFAULT_STEPS,
    folds: Annotated[int, typer.Option(min=2, max=100, help="Each cell is left out of one.")] = 3,
    epochs: Annotated[int, typer.Option(min=1, max=50, help="For `paper`.")] = 20,
    end_of_life: Annotated[float, typer.Option(help="For `life`.")] = 0.85,
    seed: shared.Seed = 1,
    plot: shared.Plot = None,
    as_json: options.AsJson = False,
) -> None:
    """Test on cells left out of training. In `federated`, the last --cells are the cars."""
    from cloudletchain.battery.evaluation import Request

    study = study or ("health" if fade_curves is None else "life")
    if bool(cells) == (study == "life") or (fade_curves is None) == (study == "life"):
        raise InputError("`life` takes --fade-curves, and the other studies take --cells")
    if (plot is not None and study != "paper") or (model is not None and study != "health"):
        raise InputError("--plot is only for `paper`, and --model only for `health`")
    shared.require_plot(plot)
    shared.require_end_of_life(end_of_life)
    if model is None:
        shared.require_extra("train")
    request = Request(shared.read_sources(cells, ratings), folds, steps, seed)
    if fade_curves is not None:
        result, view = request.life(fade_curves, end_of_life)
    elif study == "health":
        result, view = request.health(size, model)
    else:
        result, view = request.federated() if study == "federated" else request.paper(epochs, plot)
    if as_json:
        options.print_json(result)
    else:
        options.show(view)


def simulate(
    trace: Annotated[Path, typer.Argument(help="A drive cycle's speed, second by second.")],
    out: NewFolder,
    cells: Annotated[int, typer.Option(min=1, max=1000, help="Each of 5 Ah.")] = 4,
    cycles: Annotated[int, typer.Option(min=2, max=10_000, help="For each cell.")] = 20,
    seed: shared.Seed = 1,
) -> None:
    """Make ageing cells under a drive cycle with PyBaMM, as a folder for --cells."""
    shared.require_extra("simulate")
    from firmware_sim.battery.drive_cycles import simulate_cells

    with shared.progress_bar("Simulating") as progress:
        simulate_cells(
            trace,
            out,
            cells=cells,
            cycles=cycles,
            seed=seed,
            progress=progress,
        )
    print(f"Written to {out}.")
