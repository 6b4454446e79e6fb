"""The commands that run a daemon, or talk to one over its control socket."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from cloudletchain import options, running
from common.errors import InputError

agent = typer.Typer(name="agent", help="A vehicle's or a station's agent.", no_args_is_help=True)
node = typer.Typer(name="node", help="A cloudlet.", no_args_is_help=True)


@contextmanager
def asking(config: Path, *roles: str, wait_s: float = 0.0) -> Iterator[Callable[[object], Any]]:
    """Gives a function that sends a request, or a line of JSON, to the config's daemon."""
    import msgspec

    from common import control

    with control.connect(running.load_role(config, *roles).socket_file, wait_s) as ask:
        yield lambda sent: ask(sent if isinstance(sent, bytes) else msgspec.json.encode(sent))


@agent.command("run")
def run_agent(config: options.ConfigFile) -> None:
    """Run the agent until it is stopped."""
    running.run_agent(config)


@node.command("run")
def run_node(config: options.ConfigFile) -> None:
    """Run the cloudlet, and its broker, until it is stopped."""
    running.run_node(config)


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        parts = (
            f"{key} ({_in_words(each)})" if isinstance(each, dict) else f"{key} {_in_words(each)}"
            for key, each in value.items()
        )
        return ", ".join(parts) or "none"
    if isinstance(value, list):
        return ", ".join(map(_in_words, value)) or "none"
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 10 else f"{value:.1f}"
    return str(value)


@agent.command("status")
@node.command("status")
def status(config: options.ConfigFile, as_json: options.AsJson = False) -> None:
    """Show a running daemon's connection, model, dropped messages and privacy spent."""
    with asking(config, "vehicle", "station", "cloudlet") as ask:
        result = ask({"type": "status"})
    if as_json:
        options.print_json(result)
        return
    del result["subscriptions"]
    for name, value in result.items():
        print(f"{name}: {_in_words(value)}")


@agent.command("send")
def send(config: options.ConfigFile) -> None:
    """Pass events from standard input, one JSON object a line, to a running agent."""
    with asking(config, "vehicle", "station") as ask:
        for number, line in enumerate(sys.stdin.buffer, 1):
            try:
                if line.strip():
                    ask(line)
            except InputError as error:
                raise InputError(f"standard input, line {number}: {error}") from None


@agent.command("import")
def import_visits(
    file: Annotated[Path, typer.Argument(help="A log of past charges.")],
    config: options.ConfigFile,
    point: Annotated[
        list[str] | None,
        typer.Option(metavar="ID[=BANK]", help="A station's own charge point; repeatable."),
    ] = None,
    user: Annotated[list[str] | None, typer.Option(help="A car's own user; repeatable.")] = None,
    stations: Annotated[
        list[Path] | None, typer.Option(help="Says where the log's charge points are; repeatable.")
    ] = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    as_json: options.AsJson = False,
) -> None:
    """Load a running agent's own past visits from a log. None ever counts twice."""
    from cloudletchain import importing

    choice = importing.Choice(point or [], user or [], stations or [])
    loaded = running.load_role(config, "vehicle", "station")
    report = importing.import_log(loaded, importing.read_log(file, date_order, timezone), choice)
    if as_json:
        options.print_json(report)
    else:
        print(report.in_words())


def _show_ranked(result: object, top: int) -> None:
    import msgspec

    from agent.vehicle.ranking import RankedList
    from cloudletchain.views import ranked_view

    options.show(ranked_view(msgspec.convert(result, RankedList), top))


def recommend(
    config: options.ConfigFile,
    at: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LAT LON", help="Send this position first, with --charge and --fuel."),
    ] = None,
    plan_from: Annotated[
        tuple[float, float] | None,
        typer.Option(
            "--from", metavar="LAT LON", help="Plan from here; the car stays where it is."
        ),
    ] = None,
    charge: Annotated[float | None, typer.Option(help="Charge level, 0 to 1.")] = None,
    fuel: Annotated[float | None, typer.Option(help="Fuel level, 0 to 1.")] = None,
    value_of_time: Annotated[
        float | None, typer.Option(help="What an hour is worth, for this list alone.")
    ] = None,
    claim: Annotated[bool, typer.Option("--claim", help="Claim the first station.")] = False,
    top: Annotated[int, typer.Option(min=1, help="How many chargers, and pumps, to print.")] = 5,
    wait_s: Annotated[float, typer.Option(help="How long to wait for a live list.")] = 3,
    as_json: options.AsJson = False,
) -> None:
    """Ask a running vehicle agent for its ranked stations."""
    from common.control import MAX_WAIT_S

    options.require_range("--wait-s", wait_s, 0, MAX_WAIT_S)
    request: dict[str, object] = {"type": "recommend", "value_of_time_per_hour": value_of_time}
    levels = {"charge_level": charge, "fuel_level": fuel}
    for option, value in (("--charge", charge), ("--fuel", fuel)):
        options.require_range(option, value or 0, 0, 1)
    options.require_range("--value-of-time", value_of_time or 0, 0, 1e6)
    if plan_from is not None:
        if at is not None or claim:
            raise InputError("--from only plans, so it goes with neither --at nor --claim")
        request["plan"] = {"latitude": plan_from[0], "longitude": plan_from[1], **levels}
    elif (at is None) != (charge is None) or (at is None and fuel is not None):
        raise InputError("--at and --charge go together, and --fuel needs both")
    elif at is not None:
        request["reading"] = {"latitude": at[0], "longitude": at[1], **levels}
    with asking(config, "vehicle", wait_s=wait_s) as ask:
        result = ask(request | {"wait_s": wait_s})
        if as_json:
            options.print_json(result)
        else:
            _show_ranked(result, top)
        if claim and result["ranked"]:
            ask({"type": "claim", "station": result["ranked"][0]["station_id"]})
