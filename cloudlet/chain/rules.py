"""What each transaction needs, and what it does to the federation.

Nothing here depends on who checks it, or when: the only time is the block's own.
"""

from collections import ChainMap
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from cloudlet.chain import round_rules
from common.crypto import sealing
from common.federation import MAX_CLOUDLETS, Federation, Roster
from common.ledger.transactions import (
    Action,
    AddSites,
    Deal,
    Enrol,
    Order,
    RefusedError,
    Register,
    Revoke,
    RollBack,
    RoundAction,
    StartBattery,
    Transaction,
    require,
)
from common.members import RESERVED_IDS, Cloudlet, Member, Place, Station, is_signed_by
from common.model import privacy
from common.zones import MAX_SITES, Zone


def require_authority(federation: Federation, transaction: Transaction, action: Action) -> None:
    covered, signature = transaction.covered(federation.id), transaction.signature
    if isinstance(action, RoundAction):
        # Nobody signs it, so nothing else keeps a miner from padding it.
        is_bare = transaction == Transaction.unsigned(action, transaction.annex)
        require(is_bare, "a round's transaction is signed or padded")
    elif isinstance(action, Enrol):
        invited = action.invitation.covered(federation.id)
        is_genuine = federation.operator.has_signed(invited, action.operator_signature)
        require(is_genuine, "the token is not from this federation's operator")
        require(is_signed_by(action.invitation.token_key, covered, signature), "the token is wrong")
    elif isinstance(action, Register):
        cloudlet = federation.roster.cloudlet.get(action.cloudlet)
        is_genuine = cloudlet is not None and cloudlet.has_signed(covered, signature)
        require(is_genuine, "it is not signed by an enrolled cloudlet")
    else:
        require(federation.operator.has_signed(covered, signature), "the operator did not sign it")


class Draft:
    """A federation with some transactions applied. One that is refused changes nothing."""

    def __init__(self, base: Federation, at: float) -> None:
        self._base = base
        self._at = at
        self._roster, self._committee, self._progress = base.roster, base.committee, base.progress
        # Overlays, so that trying a transaction does not cost a copy of the fleet.
        self._new_zones: dict[str, Zone] = {}
        self._new_zone_of: dict[str, str] = {}
        self._enrolled: dict[str, Member] = {}
        self._revoked: dict[str, Member | None] = {}
        self._fleet_size = len(base.vehicles)
        self._is_first = True

    @cached_property
    def _zones(self) -> ChainMap[str, Zone]:
        return ChainMap(self._new_zones, self._base.zone)

    def apply(self, action: Action) -> None:
        """Raises RefusedError."""
        if isinstance(action, Order) and action.expires_at is not None:
            require(self._at <= action.expires_at, "the operator's order has expired")
        match action:
            case Enrol():
                self._enrol(action)
            case Register():
                self._register(action.cloudlet)
            case Revoke():
                self._revoke(action.member)
            case AddSites():
                self._add_sites(action)
            case Deal():
                self._deal(action)
            case RollBack():
                self._progress = round_rules.rolled_back(self._progress, action)
            case StartBattery():
                self._progress = round_rules.battery_started(self._progress, action)
            case _:
                require(self._is_first, "a round's transaction is not the first of its block")
                self._progress = round_rules.advanced(self._base, action, self._at)
        self._is_first = False

    def finish(self) -> Federation:
        base, vehicles, revoked = self._base, self._base.vehicles, self._base.revoked
        if self._enrolled or self._revoked:
            vehicles = vehicles | self._enrolled
        if self._revoked:
            revoked = revoked | self._revoked
            for member in self._revoked:
                vehicles.pop(member, None)
        return replace(
            base,
            roster=self._roster,
            committee=self._committee,
            atlas=base.atlas.with_zones(self._new_zones.values()),
            progress=self._progress,
            vehicles=vehicles,
            revoked=revoked,
            barred=self._barred(),
        )

    def _barred(self) -> dict[str, float]:
        """For two lifetimes, as a cloudlet that has fallen behind may still renew a certificate."""
        barred, until = self._base.barred, self._at + 2 * self._base.certificate_lifetime_s
        if not self._revoked and next(iter(barred.values()), until) >= self._at:
            return barred
        still = {member: at for member, at in barred.items() if at >= self._at}
        return still | dict.fromkeys(self._revoked, until)

    def _vehicle(self, member: str) -> Member | None:
        return self._enrolled.get(member) or self._base.vehicles.get(member)

    def _site(self, member: str) -> Place | Station | None:
        zone = self._new_zone_of.get(member) or self._base.zone_of.get(member)
        return None if zone is None else self._zones[zone].sites.get(member)

    def _require_not_revoked(self, member: str) -> None:
        is_revoked = member in self._revoked or member in self._base.revoked
        require(not is_revoked, f"{member} has been revoked, and an id is never used again")
        require(member not in RESERVED_IDS, f"the id {member} is reserved")

    def _require_unused(self, member: str) -> None:
        self._require_not_revoked(member)
        is_used = self._vehicle(member) or self._site(member) or member in self._roster.cloudlet
        require(not is_used, f"{member} is already enrolled; a token works once")

    def _set_site(self, member: str, site: Station | None) -> None:
        zone = self._zones[self._new_zone_of.get(member) or self._base.zone_of[member]]
        sites = {**zone.sites, member: site}.values()
        self._zones[zone.id] = Zone.of(zone.id, filter(None, sites), zone.neighbours)

    def _set_cloudlets(self, cloudlets: Sequence[Cloudlet], *removed: str) -> None:
        self._roster = Roster(tuple(cloudlets), (*self._roster.removed, *removed))

    def _enrol(self, action: Enrol) -> None:
        invitation, member = action.invitation, action.member
        require(member.id == invitation.id, "the token is for another id")
        place = self._site(member.id)
        if invitation.role != "station" or not isinstance(place, Place):
            self._require_unused(member.id)
        require(self._at <= invitation.expires_at, "the token has expired")
        if invitation.role == "vehicle":
            limit = self._base.terms.max_cohort
            require(self._fleet_size < limit, f"the federation has its limit of {limit} vehicles")
            self._enrolled[member.id] = member
            self._fleet_size += 1
            return
        require(sealing.can_seal_to(member.sealing_key), "its sealing key is unusable")
        if invitation.role == "cloudlet":
            cloudlets = self._roster.cloudlets
            require(len(cloudlets) < MAX_CLOUDLETS, f"there are already {MAX_CLOUDLETS} cloudlets")
            self._set_cloudlets(
                (*cloudlets, Cloudlet.of(member, invitation.broker, is_registered=False))
            )
        elif isinstance(place, Place):
            self._set_site(member.id, Station.of(member, place))
        else:
            raise RefusedError(f"the ledger has no site for {member.id}")

    def _register(self, member: str) -> None:
        is_waiting = member in self._roster.cloudlet and member not in self._roster.validators
        require(is_waiting, f"{member} is not waiting to register")
        cloudlets = self._roster.cloudlets
        self._set_cloudlets(
            [replace(each, is_registered=True) if each.id == member else each for each in cloudlets]
        )

    def _revoke(self, member: str) -> None:
        self._require_not_revoked(member)
        if member in self._roster.cloudlet:
            staying = [each for each in self._roster.cloudlets if each.id != member]
            holders = sum(each.id in self._committee.members for each in staying)
            is_whole = holders > 2 * self._committee.faults
            require(is_whole, f"the committee cannot do without {member}; deal a new one first")
            self._set_cloudlets(staying, member)
        elif self._site(member) is not None:
            self._set_site(member, None)
        elif self._vehicle(member) is not None:
            self._fleet_size -= 1
        # A car's key is kept, as a final cohort may hold an upload that it signed.
        self._revoked[member] = self._vehicle(member)

    def _add_sites(self, action: AddSites) -> None:
        for place in action.places:
            self._require_unused(place.id)
        old = [self._zones[plan.id].sites for plan in action.zones if plan.id in self._zones]
        moving = [*action.places, *(site for sites in old for site in sites.values())]
        sites, names = {site.id: site for site in moving}, {plan.id for plan in action.zones}
        planned = sorted(site for plan in action.zones for site in plan.sites)
        is_exact = len(sites) == len(moving) and len(names) == len(action.zones)
        require(is_exact and planned == sorted(sites), "the zones have changed; try again")
        neighbours = {neighbour for plan in action.zones for neighbour in plan.neighbours}
        require(neighbours <= names | self._zones.keys(), "a zone's neighbour does not exist")
        total = len(self._base.zone_of.keys() | self._new_zone_of) + len(action.places)
        require(total <= MAX_SITES, f"a federation is limited to {MAX_SITES} sites")
        for plan in action.zones:
            self._zones[plan.id] = Zone.of(
                plan.id, map(sites.__getitem__, plan.sites), plan.neighbours
            )
            self._new_zone_of.update(dict.fromkeys(plan.sites, plan.id))

    def _deal(self, action: Deal) -> None:
        committee, base = action.committee, self._base
        require(committee.epoch == self._committee.epoch + 1, "it is not for the next key epoch")
        are_validators = set(committee.members) <= self._roster.validators.keys()
        require(are_validators, "the committee names a cloudlet that is not registered")
        require(all(map(sealing.can_seal_to, committee.mask_keys)), "a mask key is unusable")
        try:
            privacy.require_round_headroom(
                base.schema, base.terms, committee_faults=committee.faults
            )
        except ValueError as error:
            raise RefusedError(str(error)) from None
        self._committee, self._progress = committee, round_rules.ended(self._progress)
