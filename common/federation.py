"""The federation file: every member's public keys, the zones, and the rules of its rounds.

It is public and identical on every member. Its hash is the federation's id, which every signature
covers, so members with different files cannot understand each other.
"""

import hashlib
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Meta

from common.crypto.oprf import POINT_BYTES
from common.crypto.paillier import MAX_KEY_BITS, MIN_KEY_BITS, PublicKey
from common.errors import BadMessageError
from common.model import privacy
from common.model.layout import Layout
from common.model.schema import Schema
from common.model.solver import Solver
from common.schedule import Schedule
from common.site import Kind, Latitude, Longitude, Record
from common.zones import Id, Zone

Role = Literal["cloudlet", "station", "vehicle"]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
# Replicated sharing needs C(3t+1, t) pieces: 4, 21, then 120.
MAX_FAULTS = 2


class Member(Record, frozen=True):
    id: Id
    verify_key: Key
    sealing_key: Key

    def has_signed(self, covered: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.verify_key).verify(signature, covered)
        except InvalidSignature:
            return False
        return True


class Station(Member, frozen=True):
    kind: Kind
    latitude: Latitude
    longitude: Longitude


class Committee(Record, frozen=True):
    """The cloudlets that share the decryption exponent, of which `faults` may fail or lie."""

    epoch: int
    members: Annotated[tuple[Id, ...], Meta(min_length=1)]
    faults: Annotated[int, Meta(ge=0, le=MAX_FAULTS)]
    modulus: Annotated[bytes, Meta(min_length=MIN_KEY_BITS // 8, max_length=MAX_KEY_BITS // 8)]
    randomiser_base: bytes

    def __post_init__(self) -> None:
        if len(set(self.members)) != len(self.members) or len(self.members) <= 3 * self.faults:
            raise ValueError("a committee needs more than three distinct members for each fault")

    @property
    def quorum(self) -> int:
        """Any two sets this large share an honest member."""
        return (len(self.members) + self.faults) // 2 + 1


class Federation(Record, frozen=True, dict=True):
    format: Literal[1]
    cloudlets: tuple[Member, ...]
    stations: Annotated[tuple[Station, ...], Meta(min_length=1)]
    vehicles: tuple[Member, ...]
    zones: tuple[Zone, ...]
    committee: Committee
    schedule: Schedule
    terms: privacy.Terms
    schema: Schema
    solver: Solver = "newton"
    # The weight that a round's sums keep for each later round.
    forgetting: Annotated[float, Meta(ge=0, le=1)] = 0.9

    def __post_init__(self) -> None:
        if len(self.members) != len(self.cloudlets) + len(self.stations) + len(self.vehicles):
            raise ValueError("two members have the same id")
        if sorted(s for zone in self.zones for s in zone.stations) != sorted(self.station):
            raise ValueError("every station belongs in exactly one zone")
        if not set(self.committee.members) <= {cloudlet.id for cloudlet in self.cloudlets}:
            raise ValueError("the committee names a member that is not a cloudlet")
        if len(self.vehicles) > self.terms.max_cohort:
            raise ValueError("there are more vehicles than `max_cohort`")
        privacy.require_round_headroom(
            self.schema, self.terms, committee_faults=self.committee.faults
        )

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self, order="sorted")).hexdigest()

    @cached_property
    def members(self) -> dict[str, tuple[Role, Member]]:
        groups: dict[Role, tuple[Member, ...]] = {
            "cloudlet": self.cloudlets,
            "station": self.stations,
            "vehicle": self.vehicles,
        }
        return {member.id: (role, member) for role, group in groups.items() for member in group}

    @cached_property
    def station(self) -> dict[str, Station]:
        return {station.id: station for station in self.stations}

    @cached_property
    def zone(self) -> dict[str, Zone]:
        return {zone.id: zone for zone in self.zones}

    @cached_property
    def zone_of(self) -> dict[str, str]:
        return {station: zone.id for zone in self.zones for station in zone.stations}

    @cached_property
    def servers(self) -> dict[str, tuple[str, ...]]:
        """The cloudlets that rank and relay for each zone: enough that one of them is sound."""
        total = len(self.cloudlets)
        each = min(total, max(2, self.committee.faults + 1))
        return {
            zone.id: tuple(self.cloudlets[(at * each + k) % total].id for k in range(each))
            for at, zone in enumerate(self.zones)
        }

    @cached_property
    def layout(self) -> Layout:
        modulus, base = self.committee.modulus, self.committee.randomiser_base
        return Layout(self.schema, PublicKey(int.from_bytes(modulus), int.from_bytes(base)))

    @cached_property
    def share_deviation(self) -> float:
        faults = self.committee.faults
        return privacy.share_deviation(self.schema, self.terms, committee_faults=faults)

    @property
    def query_bytes(self) -> int:
        return self.terms.max_visits * POINT_BYTES

    def require_station_in(self, zone: str, station: str) -> None:
        if self.zone_of[station] != zone:
            raise BadMessageError("unexpected", "its station is in another zone")

    def require_server_of(self, zone: str, cloudlet: str) -> None:
        if cloudlet not in self.servers[zone]:
            raise BadMessageError("unexpected", "its sender does not serve this zone")
