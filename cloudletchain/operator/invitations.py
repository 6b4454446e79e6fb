"""Works out who is to be invited, and makes their tokens."""

import secrets
import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cloudletchain.operator.desk import Desk
from cloudletchain.tokens import Token
from common import pki
from common.brokers import Broker
from common.database import naming_errors
from common.errors import InputError
from common.federation import Federation
from common.geo import distance_km
from common.ledger.transactions import AddSites, Invitation
from common.members import GUEST, RESERVED_IDS, Place, Station
from common.site import Site
from common.zoning import plan_zones

# A site that has moved less than this between two exports of a file is the same site.
SAME_SITE_KM = 0.03


@dataclass(frozen=True)
class Invitee:
    id: str
    role: Literal["cloudlet", "station", "vehicle"]
    broker: Broker | None = None
    site: Site | None = None
    is_member: bool = False


def _is_taken(federation: Federation, member: str) -> bool:
    groups = (federation.zone_of, federation.revoked, RESERVED_IDS)
    return federation.member(member) is not None or any(member in group for group in groups)


def distinct(federation: Federation, new: Sequence[Invitee]) -> list[Invitee]:
    by_id: dict[str, Invitee] = {}
    for invitee in new:
        if invitee.id in federation.revoked:
            raise InputError(f"{invitee.id} has been revoked, and an id is never used again")
        if _is_taken(federation, invitee.id) or by_id.setdefault(invitee.id, invitee) != invitee:
            raise InputError(f"the id {invitee.id} is taken")
    return list(by_id.values())


def renewal_of(federation: Federation, member: str) -> Invitee:
    role, _ = federation.member(member) or (None, None)
    if role is None or role == "operator" or role == "guest":
        raise InputError(f"--renew {member}: there is no such member")
    address = federation.roster.cloudlet[member].broker if role == "cloudlet" else None
    return Invitee(member, role, Broker.at(address) if address else None, is_member=True)


def _pair_up(federation: Federation, sites: Sequence[Site]) -> list[Place | Station | None]:
    """Each site's entry on the ledger, if it has one. The nearest pairs go first."""

    def cell(site: Site | Place | Station) -> int:
        return round(site.latitude * 1000)

    known: dict[int, list[Place | Station]] = {}
    for zone in federation.atlas.zones:
        for entry in zone.sites.values():
            known.setdefault(cell(entry), []).append(entry)
    pairs = [
        (km, index, len(entry.id), entry.id, entry)
        for index, site in enumerate(sites)
        for step in (-1, 0, 1)
        for entry in known.get(cell(site) + step, ())
        if entry.kind == site.kind and (km := distance_km(site, entry)) <= SAME_SITE_KM
    ]
    entries: list[Place | Station | None] = [None] * len(sites)
    used = set()
    for _, index, _, entry_id, entry in sorted(pairs, key=lambda pair: pair[:4]):
        if entries[index] is None and entry_id not in used:
            entries[index] = entry
            used.add(entry_id)
    return entries


def invite_sites(desk: Desk, sites: Sequence[Site], promised: Container[str]) -> list[Invitee]:
    """Puts the new ones on the ledger. Those whose agents have enrolled get no token."""
    numbered, places, invitees = (f"station-{number}" for number in count(1)), [], []
    ids = (
        each for each in numbered if not _is_taken(desk.federation, each) and each not in promised
    )
    for site, entry in zip(sites, _pair_up(desk.federation, sites), strict=True):
        if entry is None:
            places.append(entry := Place(next(ids), site.kind, site.latitude, site.longitude))
        if isinstance(entry, Place):
            invitees.append(Invitee(entry.id, "station", site=site))
    if places:
        desk.submit([AddSites(tuple(places), plan_zones(desk.federation.atlas, places))])
    return invitees


def _tokens(desk: Desk, invitees: Sequence[Invitee], lifetime_s: float) -> Iterator[Token]:
    federation, now = desk.federation, time.time()
    guest = pki.make_credential(desk.root, GUEST, now=now, lifetime_s=lifetime_s)
    brokers = {name: str(broker) for name, broker in desk.brokers.items()}
    for invitee in invitees:
        seed = secrets.token_bytes(32)
        key = Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()
        broker = str(invitee.broker) if invitee.broker else None
        invitation = Invitation(invitee.id, invitee.role, key, now + lifetime_s, broker)
        yield Token(
            format=1,
            genesis_hash=bytes.fromhex(federation.id),
            root_certificate=federation.root_certificate,
            brokers=brokers,
            guest=guest,
            invitation=invitation,
            operator_signature=desk.identity.signing_key.sign(invitation.covered(federation.id)),
            seed=None if invitee.is_member else seed,
            site=invitee.site,
        )


def write_tokens(
    desk: Desk, invitees: Sequence[Invitee], lifetime_s: float, folder: Path
) -> dict[str, str]:
    """Returns each one's file. An older token there is replaced, though it stays good."""
    paths = {}
    for token in _tokens(desk, invitees, lifetime_s):
        path = folder / f"{token.invitation.id}.token"
        with naming_errors(path):
            path.unlink(missing_ok=True)
            path.touch(mode=0o600, exist_ok=False)
            path.write_bytes(token.text())
        paths[token.invitation.id] = str(path)
    return paths
