"""`init`: founds a federation, and checks its options."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options
from common.errors import InputError

if TYPE_CHECKING:
    from common.brokers import Broker

DEFAULT_CLOUDLETS = 4
FIRST_LOOPBACK_PORT = 18_831


def _brokers(own: list[str], shared: str | None, cloudlets: int | None) -> list["Broker | None"]:
    """Each cloudlet's own."""
    if shared is not None:
        if own:
            raise InputError("--broker and --shared-broker exclude each other")
        return [None] * (cloudlets or DEFAULT_CLOUDLETS)
    ports = range(FIRST_LOOPBACK_PORT, FIRST_LOOPBACK_PORT + (cloudlets or DEFAULT_CLOUDLETS))
    addresses = own or [f"127.0.0.1:{port}" for port in ports]
    brokers = [options.parse_own_broker("--broker", address) for address in addresses]
    if len(set(brokers)) != len(brokers) or cloudlets not in (None, len(brokers)):
        raise InputError("--broker: give each cloudlet one address of its own")
    return [*brokers]


def init(
    folder: Annotated[Path, typer.Argument(help="A new folder for the founders' files.")],
    broker: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="One for each cloudlet. By default, loopback."),
    ] = None,
    shared_broker: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="One broker that you run for all.")
    ] = None,
    cloudlets: Annotated[
        int | None, typer.Option(min=1, max=100, help="How many, without --broker. By default 4.")
    ] = None,
    faults: options.Faults = 1,
    epsilon: Annotated[float, typer.Option(help="Per visit, at most 4.")] = 4,
    round_days: Annotated[float, typer.Option(help="The length of a round.")] = 7,
    tick_s: Annotated[float, typer.Option(help="Seconds between offers.")] = 10,
    t_pool_s: Annotated[float, typer.Option(help="A transaction's wait for a block.")] = 0.5,
    work_bits: Annotated[int, typer.Option(min=0, max=16, help="Of the proof of work.")] = 8,
    certificate_days: Annotated[float, typer.Option(help="A certificate's lifetime.")] = 365,
    solver: options.SolverName = "newton",
    key_bits: options.KeyBits = options.DEFAULT_KEY_BITS,
    as_json: options.AsJson = False,
) -> None:
    """Make a federation: its CA, the operator's key, the first cloudlets and their committee."""
    from cloudletchain.founders import write_founders
    from common.founding import found
    from common.model import privacy
    from common.model.schema import station_schema
    from common.private_files import require_unused
    from common.schedule import DAY_S, Schedule

    options.require_range("--epsilon", epsilon, 0.05, privacy.DEFAULT_EPSILON)
    options.require_range("--tick-s", tick_s, 0.05, 30)
    options.require_range("--round-days", round_days, 300 * tick_s / DAY_S, 366)
    options.require_range("--t-pool-s", t_pool_s, 0, min(60, 20 * tick_s))
    options.require_range(
        "--certificate-days", certificate_days, max(10, 60 * tick_s) / DAY_S, 3660
    )
    shared = (
        None if shared_broker is None else options.parse_broker("--shared-broker", shared_broker)
    )
    brokers = _brokers(broker or [], shared_broker, cloudlets)
    require_unused(folder)

    founding = found(
        brokers=brokers,
        faults=faults,
        schema=station_schema(),
        terms=privacy.default_terms(epsilon),
        schedule=Schedule.every(round_days * DAY_S, starts_at=int(time.time()), tick_s=tick_s),
        solver=solver,
        key_bits=key_bits,
        t_pool_s=t_pool_s,
        work_bits=work_bits,
        certificate_days=certificate_days,
    )
    configs, federation = write_founders(founding, shared, folder), founding.federation
    if as_json:
        options.print_json({"federation": federation.id, "configs": configs})
        return
    print(
        f"Federation {federation.id}, of {len(brokers)} cloudlet(s).\n"
        f"Move each cloudlet's folder in {folder} to its machine, and keep no copy: "
        f"{federation.committee.faults + 1} of the committee's keys can decrypt any upload.\n"
        f"Keep {folder / 'operator'} safe, and back it up: every change of membership needs it."
    )
    if not federation.committee.faults:
        print(
            "With under four cloudlets the ledger stops if one does. And each can decrypt alone, "
            "so each upload carries all the noise."
        )
