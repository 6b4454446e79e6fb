"""The `battery` commands that talk to a running car, or to the cloudlets."""

from pathlib import Path
from typing import Annotated

import typer

from cloudletchain import options
from cloudletchain.battery import shared_options as shared
from cloudletchain.daemons import asking
from common.errors import InputError


def status(config: options.ConfigFile, as_json: options.AsJson = False) -> None:
    """Show a running car's battery health, its remaining life, and the privacy spent on it."""
    with asking(config, "vehicle") as ask:
        result = ask({"type": "health"})
    if as_json:
        options.print_json(result)
        return
    import msgspec

    from agent.battery.report import HealthReport
    from cloudletchain.battery.views import health_view

    options.show(health_view(msgspec.convert(result, HealthReport)))


def publish(
    config: options.OperatorFile,
    model: shared.ModelFolder = None,
    check_cells: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Check on these, and make them public."),
    ] = None,
    ratings: Annotated[
        list[float] | None, typer.Option("--rated-ah", help="Of --check-cells.")
    ] = None,
    check_margin: Annotated[
        float | None, typer.Option(help="Points by which a round may do worse. By default 0.5.")
    ] = None,
    noise_multiplier: Annotated[float, typer.Option(help="Cars take 1.1 or more.")] = 1.1,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Put a health model on the ledger. Cars then use it, and train it from the next round on."""
    from msgspec.structs import replace

    from common.battery.health import HealthModel
    from common.battery.runtime import SHIPPED
    from common.battery.training_terms import DEFAULT_TERMS, NOISE_MULTIPLIER
    from common.battery.windows import SMALL
    from firmware_sim.battery.check_set import check_set, start_of

    options.require_range("--noise-multiplier", noise_multiplier, NOISE_MULTIPLIER, 10)
    terms = replace(DEFAULT_TERMS, noise_multiplier=noise_multiplier)
    if check_margin is not None:
        options.require_range("--check-margin", check_margin, 0, 100)
        terms = replace(terms, check_margin=check_margin / 100)
    if (loaded := HealthModel.load(model or SHIPPED)).size != SMALL:
        raise InputError(f"{model}: only a small model fits a block")
    sources = shared.read_sources(check_cells, ratings)
    checks = check_set([cell for cells in sources for cell in cells])
    with options.operator_desk(config, timeout_s) as desk:
        action, annex = start_of(desk.federation, loaded, checks, terms)
        options.report_final(desk, [action], as_json, annex)
    if not as_json:
        name, error = action.start.model.hex()[:16], 100 * loaded.errors_on(checks)[0]
        print(f"Battery model {name} is in use. It is {error:.1f} points off on the check set.")
