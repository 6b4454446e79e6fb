"""`battery predict`."""

from pathlib import Path
from typing import Annotated

import typer

from cloudletchain import options
from cloudletchain.battery import shared_options as shared
from common.errors import InputError


def predict(
    file: Annotated[Path, typer.Argument(help="A log: CSV, Parquet, or a tester's own layout.")],
    rated_ah: Annotated[float, typer.Option(help="The capacity of the cell or pack when new.")],
    cells_in_series: Annotated[int, typer.Option(min=1, max=1000, help="Of a pack.")] = 1,
    end_of_life: Annotated[float, typer.Option(help="As a share of --rated-ah.")] = 0.8,
    model: shared.ModelFolder = None,
    series: Annotated[
        bool, typer.Option("--series", help="Add each window's discharged capacity to --json.")
    ] = False,
    plot: shared.Plot = None,
    as_json: options.AsJson = False,
) -> None:
    """Estimate a battery's health in each cycle of a log, and the life that is left."""
    import msgspec

    from common.battery import prediction
    from common.battery.health import HealthModel
    from common.battery.life import LifeModel
    from common.battery.pack import Pack
    from common.battery.runtime import SHIPPED
    from common.files.battery_logs import read_battery_log

    shared.require_rating(rated_ah)
    shared.require_end_of_life(end_of_life)
    shared.require_plot(plot)
    models = HealthModel.load(model or SHIPPED), LifeModel.load(model or SHIPPED)
    (log, skipped), pack = read_battery_log(file), Pack(rated_ah, cells_in_series)
    try:
        result = prediction.predict(
            log, pack, *models, end_of_life=end_of_life, wants_series=series
        )
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if plot is not None:
        from cloudletchain.battery.plots import plot_fade

        plot_fade(result, file.name, plot)
    if as_json:
        options.print_json(msgspec.structs.asdict(result) | {"skipped": dict(skipped)})
    else:
        from cloudletchain.battery.views import prediction_view

        options.show(prediction_view(result, skipped))
