"""The commands that bring members in, list them and put them out."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options
from common.errors import InputError

if TYPE_CHECKING:
    from cloudletchain.operator.desk import Desk
    from cloudletchain.operator.invitations import Invitee

MAX_TOKEN_DAYS = 90


def _ids(option: str, typed: Sequence[str]) -> list[str]:
    from common.files.fleet import NOT_AN_ID, tidy_id

    ids = {text: tidy_id(text) for text in typed}
    for text in (text for text, member in ids.items() if member is None):
        raise InputError(f"{option} {text!r} {NOT_AN_ID}")
    return list(dict.fromkeys(filter(None, ids.values())))


def _new_cloudlet(desk: "Desk", member: str, address: str | None) -> "Invitee":
    from cloudletchain.operator.invitations import Invitee
    from common.members import SHARED_BROKER

    if (address is None) != (SHARED_BROKER in desk.brokers):
        raise InputError("--cloudlet needs --broker, unless the federation shares one")
    broker = None if address is None else options.parse_own_broker("--broker", address)
    if broker in desk.brokers.values():
        raise InputError(f"--broker {broker}: another cloudlet's broker is there")
    return Invitee(member, "cloudlet", broker)


def invite(
    config: options.OperatorFile,
    out: Annotated[Path, typer.Option(help="A folder for the tokens, one file each.")],
    vehicle: Annotated[list[str] | None, typer.Option(metavar="ID", help="Repeatable.")] = None,
    vehicles: Annotated[
        Path | None, typer.Option(help="A fleet list, with an `id` column.")
    ] = None,
    stations: Annotated[list[Path] | None, typer.Option(help="A station file; repeatable.")] = None,
    cloudlet: Annotated[str | None, typer.Option(metavar="ID", help="A new cloudlet.")] = None,
    broker: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Where that cloudlet's will be.")
    ] = None,
    renew: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A member whose certificate has expired.")
    ] = None,
    days: Annotated[float, typer.Option(help="How long the tokens last.")] = 7,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Make single-use enrolment tokens. Those that have enrolled already are passed over."""
    from cloudletchain.operator import invitations
    from common.database import naming_errors
    from common.files.fleet import read_fleet
    from common.files.stations import read_stations
    from common.schedule import DAY_S

    options.require_range("--days", days, 1 / DAY_S, MAX_TOKEN_DAYS)
    if not (vehicle or vehicles or stations or cloudlet or renew) or (broker and not cloudlet):
        raise InputError("name someone: --vehicle, --vehicles, --stations, --cloudlet or --renew")
    cars = [*_ids("--vehicle", vehicle or []), *(read_fleet(vehicles) if vehicles else [])]
    cloudlets, renewing = (
        _ids("--cloudlet", [cloudlet] if cloudlet else []),
        _ids("--renew", renew or []),
    )
    catalogue = read_stations(stations or [])
    with naming_errors(out):
        out.mkdir(mode=0o700, parents=True, exist_ok=True)

    with options.operator_desk(config, timeout_s) as desk:
        federation = desk.federation
        new = [
            invitations.Invitee(car, "vehicle") for car in cars if car not in federation.vehicles
        ]
        enrolled = federation.roster.cloudlet
        new += [_new_cloudlet(desk, each, broker) for each in cloudlets if each not in enrolled]
        invitees = invitations.distinct(federation, new)
        invitees += [invitations.renewal_of(federation, member) for member in renewing]
        invitees += invitations.invite_sites(desk, catalogue.sites, {each.id for each in invitees})
        tokens = invitations.write_tokens(desk, invitees, days * DAY_S, out)
    asked = len({*cars}) + len(cloudlets) + len(renewing) + len(catalogue.sites)
    if as_json:
        summary = {"already_enrolled": asked - len(tokens), "skipped": catalogue.skipped}
        options.print_json({"tokens": tokens} | summary)
        return
    for invitee in invitees:
        print(tokens[invitee.id], *([invitee.site.name] if invitee.site else []), sep="\t")
    print(
        f"{len(tokens)} token(s), good for {days:g} days; {asked - len(tokens)} already enrolled."
    )
    for reason, count in catalogue.skipped.items():
        print(f"Skipped in the station files: {count} {reason}.")
    for note, count in catalogue.notes.items():
        print(f"Noted in the station files: {count} {note}.")


def enrol(
    folder: Annotated[Path, typer.Argument(help="A new folder for this member's files.")],
    token: Annotated[Path, typer.Option(help="The token's file, or - for standard input.")],
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Join a federation from this machine: make keys, get onto the ledger, get a certificate."""
    import asyncio

    from cloudletchain import enrolment, member_files
    from cloudletchain.tokens import read_token

    options.require_range("--timeout-s", timeout_s, 0.1, 3600)
    read, config = read_token(token), folder / member_files.CONFIG
    asyncio.run(enrolment.enrol(read, folder, timeout_s))
    member, role = read.invitation.id, read.invitation.role
    if as_json:
        federation = read.genesis_hash.hex()
        options.print_json({"id": member, "federation": federation, "config": str(config)})
        return
    program = "node" if role == "cloudlet" else "agent"
    print(f"Enrolled as {member}. Start it with: cloudletchain {program} run --config {config}")
    if role == "vehicle" and read.seed is not None:
        print("The config starts with an example car: set its [car] section first.")


def revoke(
    members: Annotated[list[str], typer.Argument(metavar="ID...", help="Devices or cloudlets.")],
    config: options.OperatorFile,
    unused: Annotated[
        bool, typer.Option("--unused", help="Also take ids that never enrolled, to cancel tokens.")
    ] = False,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """End memberships for good. It returns once that is final."""
    from cloudletchain.operator.changes import revocations

    ids = _ids("the id", members)
    with options.operator_desk(config, timeout_s) as desk:
        on_committee = [member for member in ids if member in desk.federation.committee.members]
        options.report_final(desk, revocations(desk, ids, allow_unused=unused), as_json)
    if on_committee and not as_json:
        print(f"{', '.join(on_committee)} held part of the committee's key: run `deal` now.")


def members(
    config: options.OperatorFile,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """List the members, as the ledger has them now."""
    from cloudletchain.operator.changes import listing

    with options.operator_desk(config, timeout_s) as desk:
        rows = listing(desk)
    if as_json:
        options.print_json({"height": desk.chain.height, "members": rows})
        return
    for member, row in rows.items():
        print(f"{member:<24} {row.role or '':<9} {row.standing:<11} {row.place or ''}".rstrip())
