"""A federation as of one block: its rules, members, zones, rounds and models.

The genesis block holds the first one, and its hash is the federation's id, which every signature
covers. Each later block gives a new value; none is ever changed in place.
"""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from common.battery.training_terms import TrainingTerms
from common.brokers import Broker
from common.committee import Committee
from common.crypto.oprf import POINT_BYTES
from common.digests import Digest, Hashed, digest_of
from common.errors import BadMessageError
from common.members import Cloudlet, Id, Member, Role, Station
from common.model import privacy
from common.model.layout import Layout
from common.model.schema import Schema
from common.model.solver import Solver
from common.schedule import DAY_S, Schedule
from common.site import Record
from common.zones import Atlas, Zone

MAX_CLOUDLETS = 100
# More would take a small cloudlet longer than its peers wait for a proposal.
MAX_WORK_BITS = 16

RoundNumber = Annotated[int, Meta(ge=0, lt=2**31)]
BatteryVerdict = Literal["accepted", "worse", "too-few", "out-of-range", "called-off"]

# What is kept, each round, of the earlier rounds' sums.
FORGETTING = 0.9


class Roster(Hashed, frozen=True, dict=True):
    """The cloudlets. Those that have registered are the chain's validators."""

    cloudlets: Annotated[tuple[Cloudlet, ...], Meta(min_length=1, max_length=MAX_CLOUDLETS)]
    removed: tuple[Id, ...] = ()

    @cached_property
    def cloudlet(self) -> dict[str, Cloudlet]:
        return {cloudlet.id: cloudlet for cloudlet in self.cloudlets}

    @cached_property
    def validators(self) -> dict[str, Cloudlet]:
        return {each.id: each for each in self.cloudlets if each.is_registered}

    @cached_property
    def quorum(self) -> int:
        """More than two thirds."""
        return 2 * len(self.validators) // 3 + 1

    @cached_property
    def faults(self) -> int:
        """Fewer than a third."""
        return (len(self.validators) - 1) // 3

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self)

    def host_of(self, member: str) -> str | None:
        """Where the member runs a broker, if it does."""
        address = self.cloudlet[member].broker if member in self.cloudlet else None
        return None if address is None else Broker.at(address).host


class Cohort(Hashed, frozen=True):
    """The Merkle root over the uploads' digests, in rising order."""

    root: Digest
    size: Annotated[int, Meta(ge=0)]


class Round(Hashed, frozen=True):
    number: RoundNumber
    epoch: int
    min_cohort: int
    fleet_size: int
    cohort: Cohort | None = None
    is_over: bool = False
    # The battery model whose updates it takes, and what came of them.
    battery_model: Digest | None = None
    battery_verdict: BatteryVerdict | None = None

    @property
    def trains_battery(self) -> bool:
        return self.battery_model is not None and self.battery_verdict is None

    @property
    def may_be_opened(self) -> bool:
        return self.cohort is not None and self.cohort.size >= self.min_cohort


class ModelName(Hashed, frozen=True):
    round: RoundNumber
    digest: Digest


class BatteryStart(Hashed, frozen=True):
    """What the operator set the fleet to train."""

    # One more than the last, so that an old one cannot be replayed.
    number: Annotated[int, Meta(ge=1, lt=2**31)]
    model: Digest
    checks: Digest
    terms: TrainingTerms


class Progress(Hashed, frozen=True):
    """The latest few of each, oldest first. The last model is the one in use."""

    rounds: tuple[Round, ...] = ()
    models: tuple[ModelName, ...] = ()
    battery_start: BatteryStart | None = None
    battery_models: tuple[ModelName, ...] = ()

    @property
    def battery_lineage(self) -> tuple[bytes, ...]:
        """The operator's model, then those that the fleet has made of it."""
        start = self.battery_start
        return (start.model, *(each.digest for each in self.battery_models)) if start else ()

    @property
    def round(self) -> Round | None:
        """The one that is under way."""
        return self.rounds[-1] if self.rounds and not self.rounds[-1].is_over else None

    def find(self, number: int) -> Round | None:
        return next((each for each in self.rounds if each.number == number), None)


class Federation(Record, frozen=True, dict=True, kw_only=True):
    format: Literal[1]
    # Empty inside the genesis block.
    id: str = ""
    operator: Member
    root_certificate: bytes
    certificate_lifetime_s: Annotated[float, Meta(ge=10, le=3660 * DAY_S)]
    # How long a transaction waits in the pool before a miner takes it.
    t_pool_s: Annotated[float, Meta(ge=0, le=60)]
    # A block's hash starts with this many zeros.
    work_bits: Annotated[int, Meta(ge=0, le=MAX_WORK_BITS)]
    schedule: Schedule
    terms: privacy.Terms
    schema: Schema
    solver: Solver = "newton"
    # The weight that a round's sums keep for each later round.
    forgetting: Annotated[float, Meta(ge=0, le=1)] = FORGETTING

    # Blocks change the rest. Agents follow these four.
    roster: Roster
    committee: Committee
    atlas: Atlas = Atlas()
    progress: Progress = Progress()
    # Only those who hold the whole ledger follow these. A revoked id is never used again.
    vehicles: dict[Id, Member] = {}
    revoked: dict[Id, Member | None] = {}
    # The revoked whose certificates may still be good, and until when, the earliest first.
    barred: dict[Id, float] = {}

    @cached_property
    def digest(self) -> bytes:
        """Of what agents follow. A block's header holds it."""
        parts = (self.roster.digest, self.committee.digest, self.atlas.digest)
        return digest_of(*parts, self.progress)

    def member(self, member_id: str) -> tuple[Role, Member] | None:
        if member_id in self.roster.cloudlet:
            return "cloudlet", self.roster.cloudlet[member_id]
        if member_id in self.vehicles:
            return "vehicle", self.vehicles[member_id]
        if member_id in self.station:
            return "station", self.station[member_id]
        return ("operator", self.operator) if member_id == self.operator.id else None

    @property
    def station(self) -> dict[str, Station]:
        return self.atlas.station

    @property
    def zone(self) -> dict[str, Zone]:
        return self.atlas.zone

    @property
    def zone_of(self) -> dict[str, str]:
        return self.atlas.zone_of

    @cached_property
    def servers(self) -> dict[str, tuple[str, ...]]:
        """The cloudlets that rank and relay for each zone: enough that one of them is sound."""
        cloudlets = list(self.roster.validators)
        each = min(len(cloudlets), max(2, self.committee.faults + 1))
        return {
            zone: tuple(cloudlets[(at * each + k) % len(cloudlets)] for k in range(each))
            for at, zone in enumerate(self.zone)
        }

    def zones_served_by(self, cloudlet: str) -> list[str]:
        return [zone for zone, servers in self.servers.items() if cloudlet in servers]

    def open_round(self, at: float) -> int | None:
        """The round that is taking uploads, by both the ledger and the clock."""
        current = self.progress.round
        if current is None or current.cohort is not None:
            return None
        return current.number if self.schedule.open_round(at) == current.number else None

    @cached_property
    def round_terms(self) -> privacy.Terms:
        """What the latest round promises."""
        rounds = self.progress.rounds
        return replace(self.terms, min_cohort=rounds[-1].min_cohort) if rounds else self.terms

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.schema, self.committee.key)

    @cached_property
    def share_deviation(self) -> float:
        faults = self.committee.faults
        return privacy.share_deviation(self.schema, self.round_terms, committee_faults=faults)

    @property
    def query_bytes(self) -> int:
        return self.terms.max_visits * POINT_BYTES

    def require_station_in(self, zone: str, station: str) -> None:
        if self.zone_of[station] != zone:
            raise BadMessageError("unexpected", "its station is in another zone")

    def require_server_of(self, zone: str, cloudlet: str) -> None:
        if cloudlet not in self.servers.get(zone, ()):
            raise BadMessageError("unexpected", "its sender does not serve this zone")
