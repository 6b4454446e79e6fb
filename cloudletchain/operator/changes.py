"""Checks a change against what is running, which the ledger's rules cannot know."""

import time
from collections.abc import Sequence

from cloudletchain.operator.desk import Desk
from common.committee import deal_committee
from common.errors import InputError
from common.federation import Roster
from common.ledger.transactions import Deal, Revoke
from common.members import Role
from common.site import Record


class Listed(Record, frozen=True):
    role: Role | None
    standing: str
    # A cloudlet's broker, or a station's zone.
    place: str | None = None


def revocations(desk: Desk, members: Sequence[str], *, allow_unused: bool) -> list[Revoke]:
    federation = desk.federation
    members = [member for member in members if member not in federation.revoked]
    for member in members:
        if not (allow_unused or federation.member(member) or member in federation.zone_of):
            raise InputError(f"there is no member {member}; to cancel its token, add --unused")
    staying = Roster(tuple(each for each in federation.roster.cloudlets if each.id not in members))
    answering = len(staying.validators.keys() & set(desk.answering))
    if len(staying.cloudlets) < len(federation.roster.cloudlets) and answering < staying.quorum:
        raise InputError(
            f"the ledger would stop: it would need {staying.quorum} cloudlets, and {answering} of "
            "those that stay are answering"
        )
    return [Revoke(member) for member in members]


def new_deal(desk: Desk, chosen: Sequence[str], faults: int | None, key_bits: int | None) -> Deal:
    federation, answering = desk.federation, desk.answering
    before, chosen = federation.committee, list(dict.fromkeys(chosen))
    for member in (member for member in chosen if member not in answering):
        raise InputError(f"--member {member}: no such cloudlet is registered and answering")
    faults, members = faults or max(1, before.faults), chosen or answering
    # Under four, each would hold the whole key. That has to be asked for by name.
    is_weaker = before.faults and not chosen and len(members) < 4
    if is_weaker or (len(chosen) >= 4 and len(chosen) != 3 * faults + 1):
        raise InputError(f"the committee takes {3 * faults + 1} cloudlets, and has {len(members)}")
    return Deal(
        deal_committee(
            [federation.roster.cloudlet[member] for member in members],
            faults=faults,
            epoch=before.epoch + 1,
            key_bits=key_bits or before.key.bits,
            root=desk.root,
            now=time.time(),
        )
    )


def listing(desk: Desk) -> dict[str, Listed]:
    federation, answering, rows = desk.federation, desk.answering, {}
    for cloudlet in federation.roster.cloudlets:
        standing = "committee" if cloudlet.id in federation.committee.members else "validator"
        if cloudlet.id not in answering:
            standing = "silent" if cloudlet.is_registered else "enrolled"
        rows[cloudlet.id] = Listed("cloudlet", standing, cloudlet.broker)
    for site, zone in federation.zone_of.items():
        rows[site] = Listed(
            "station", "enrolled" if site in federation.station else "invited", zone
        )
    rows |= dict.fromkeys(federation.vehicles, Listed("vehicle", "enrolled"))
    return rows | dict.fromkeys(federation.revoked, Listed(None, "revoked"))
