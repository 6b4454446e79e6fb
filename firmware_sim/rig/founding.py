"""Sets a scenario's federation up with the commands that an operator would use."""

import csv
from pathlib import Path
from typing import Any

import msgspec

from common.errors import InputError
from firmware_sim.rig.machines import COMMAND, run
from firmware_sim.rig.scenario import Scenario, Station
from firmware_sim.rig.stations import free_address


async def _command(*arguments: object) -> Any:
    return msgspec.json.decode(await run(*COMMAND, *arguments, "--json"))


async def found(scenario: Scenario, folder: Path) -> None:
    brokers = (f"--broker={free_address(scenario.address)}" for _ in scenario.cloudlet_ids)
    timing = ("--tick-s", scenario.tick_s, "--round-days", scenario.round_days, "--t-pool-s", 0)
    await _command("init", folder, "--key-bits", 2048, *timing, *brokers)


def _station_file(path: Path, stations: list[Station]) -> Path:
    """Only the kind and the place matter: the rig writes each `[site]` itself."""
    is_fuel = stations[0].kind == "fuel"
    fuel = ("node_id", "trading_name", "location.latitude", "location.longitude", "fuel_price.E10")
    header = [f"forecourts.{column}" for column in fuel]
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(header if is_fuel else ["id", "site", "latitude", "longitude", "power_kw"])
        rows.writerows([s.name, s.name, *s.at, 140 if is_fuel else s.power_kw] for s in stations)
    return path


async def invite(scenario: Scenario, folder: Path) -> dict[str, bytes]:
    """The tokens, by the names that the scenario uses."""
    cars = [*(vehicle.id for vehicle in scenario.vehicles), *scenario.spare_ids]
    options = [f"--vehicle={car}" for car in cars]
    for kind in ("charger", "fuel"):
        if stations := [station for station in scenario.stations if station.kind == kind]:
            options.append(f"--stations={_station_file(folder / f'{kind}.csv', stations)}")
    if not options:
        return {}
    config = ("--config", folder / "operator" / "config.toml", "--timeout-s", scenario.patience_s)
    invited = await _command("invite", *config, "--out", folder / "tokens", *options)
    if invited["skipped"]:
        raise InputError(f"a station is refused: {', '.join(invited['skipped'])}")
    tokens = [Path(path).read_bytes() for path in invited["tokens"].values()]  # noqa: ASYNC240
    # Cars come first, then charging sites and forecourts, each by name.
    by_name = sorted(scenario.stations, key=lambda station: (station.kind, station.name))
    names = [*cars, *(each.name for each in by_name)]
    return dict(zip(names, tokens, strict=True))
