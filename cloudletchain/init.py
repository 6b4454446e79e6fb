"""`init`: founds a federation, and checks its options."""

import time
from pathlib import Path
from typing import Annotated

import typer

from cloudletchain import options
from common.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="A new folder for the members' files.")],
    stations: Annotated[list[Path], typer.Option(help="A station file; repeatable.")],
    vehicles: Annotated[int, typer.Option(min=1, max=20_000, help="How many vehicles.")],
    cloudlets: options.Cloudlets = 4,
    faults: Annotated[
        int, typer.Option(min=1, max=2, help="Committee members that may fail or lie.")
    ] = 1,
    turnout: Annotated[
        int | None, typer.Option(min=1, help="Cars expected in a round. By default, all.")
    ] = None,
    epsilon: Annotated[float, typer.Option(help="Per visit, at most 4.")] = 4,
    round_days: Annotated[float, typer.Option(help="The length of a round.")] = 7,
    tick_s: Annotated[float, typer.Option(help="Seconds between offers.")] = 10,
    solver: options.SolverName = "newton",
    key_bits: options.KeyBits = options.DEFAULT_KEY_BITS,
    broker_host: Annotated[str, typer.Option(help="Goes into every config.")] = "127.0.0.1",
    broker_port: Annotated[int, typer.Option(help="Goes into every config.")] = 1883,
    broker_ca: Annotated[
        Path | None, typer.Option(help="The broker's CA certificate; needed off loopback.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a federation: every member's key and config, and the committee's shared key."""
    import msgspec

    from cloudletchain.member_files import write_member_files
    from common.config import BrokerConfig, explain
    from common.files.stations import read_stations
    from common.founding import found
    from common.model import privacy
    from common.model.schema import station_schema
    from common.schedule import DAY_S, Schedule

    options.require_range("--epsilon", epsilon, 0.05, privacy.DEFAULT_EPSILON)
    options.require_range("--tick-s", tick_s, 0.05, 30)
    options.require_range("--round-days", round_days, 300 * tick_s / DAY_S, 366)
    options.require_range("--turnout", turnout or vehicles, 1, vehicles)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: it exists and is not empty; keys are never overwritten")
    try:
        settings = {"host": broker_host, "port": broker_port, "ca_file": broker_ca}
        broker = msgspec.convert(settings, BrokerConfig)
    except msgspec.ValidationError as error:
        raise explain("--broker-host, --broker-port and --broker-ca", error) from None

    catalogue = read_stations(stations)
    founding = found(
        sites=catalogue.sites,
        vehicles=vehicles,
        cloudlets=cloudlets,
        faults=faults,
        schema=station_schema(),
        terms=privacy.default_terms(turnout or vehicles, epsilon),
        schedule=Schedule.every(round_days * DAY_S, starts_at=int(time.time()), tick_s=tick_s),
        solver=solver,
        key_bits=key_bits,
    )
    configs = write_member_files(founding, broker, folder)
    federation, committee = founding.federation, founding.federation.committee
    if as_json:
        options.print_json(
            {"federation": federation.id, "configs": configs, "skipped": catalogue.skipped}
        )
        return
    print(
        f"Federation {federation.id[:16]}: {cloudlets} cloudlets, {vehicles} vehicles, and "
        f"{len(founding.sites)} stations in {len(federation.zones)} zone(s).\n"
        f"Move each folder in {folder} to its member's machine, and keep no copy: "
        f"{committee.faults + 1} of the committee's keys can decrypt any upload.\n"
        "Every vehicle's config starts with the same example car: set its [car] section."
    )
    for reason, count in catalogue.skipped.items():
        print(f"Skipped in the station files: {count} {reason}.")
    if not committee.faults:
        print("With under four cloudlets each can decrypt, so each upload carries all the noise.")
    if vehicles < federation.terms.min_cohort:
        print(f"Rounds need {federation.terms.min_cohort} cars, so this fleet will not learn.")
