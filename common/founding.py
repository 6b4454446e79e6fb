"""Founding a federation: its root, its operator, its first cloudlets, and its genesis block."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from common import pki
from common.brokers import Broker
from common.committee import deal_committee
from common.errors import InputError
from common.federation import Federation, Roster
from common.identity import Identity
from common.ledger.blocks import Genesis
from common.members import OPERATOR, Cloudlet, Place, Station
from common.model import privacy
from common.model.schema import Schema
from common.model.solver import Solver
from common.schedule import DAY_S, Schedule
from common.site import Site
from common.zones import Atlas, Zone
from common.zoning import plan_zones

DEFAULT_T_POOL_S = 0.5
DEFAULT_WORK_BITS = 8
DEFAULT_CERTIFICATE_DAYS = 365.0


@dataclass(frozen=True)
class Founding:
    genesis: Genesis
    root: pki.Credential
    identities: dict[str, Identity]
    sites: dict[str, Site] = field(default_factory=dict)

    @property
    def federation(self) -> Federation:
        return self.genesis.federation


def _generate(role: str, count: int) -> dict[str, Identity]:
    ids = (f"{role}-{number:0{len(str(count))}}" for number in range(1, count + 1))
    return {member: Identity.generate(member) for member in ids}


def _atlas(stations: dict[str, Identity], sites: dict[str, Site]) -> Atlas:
    places = [Place(each, s.kind, s.latitude, s.longitude) for each, s in sites.items()]
    enrolled = {place.id: Station.of(stations[place.id].public, place) for place in places}
    plans = plan_zones(Atlas(), places) if places else ()
    return Atlas(
        tuple(Zone.of(p.id, map(enrolled.__getitem__, p.sites), p.neighbours) for p in plans)
    )


def found(
    *,
    brokers: Sequence[Broker | None],
    schema: Schema,
    terms: privacy.Terms,
    schedule: Schedule,
    key_bits: int,
    faults: int = 1,
    solver: Solver = "newton",
    t_pool_s: float = DEFAULT_T_POOL_S,
    work_bits: int = DEFAULT_WORK_BITS,
    certificate_days: float = DEFAULT_CERTIFICATE_DAYS,
    sites: Sequence[Site] = (),
    vehicles: int = 0,
) -> Founding:
    """There is a cloudlet for each of `brokers`.

    Simulations name their `sites` and `vehicles` in the genesis block. Real devices enrol later,
    with keys that nobody else has seen.
    """
    operator, root = Identity.generate(OPERATOR), pki.make_root(time.time())
    cloudlets, stations = _generate("cloudlet", len(brokers)), _generate("station", len(sites))
    cars, site_of = _generate("vehicle", vehicles), dict(zip(stations, sites, strict=True))
    founders = [
        Cloudlet.of(identity.public, str(broker) if broker else None, is_registered=True)
        for identity, broker in zip(cloudlets.values(), brokers, strict=True)
    ]
    committee = deal_committee(
        founders, faults=faults, epoch=1, key_bits=key_bits, root=root, now=time.time()
    )
    try:
        federation = Federation(
            format=1,
            operator=operator.public,
            root_certificate=root.chain[0],
            certificate_lifetime_s=certificate_days * DAY_S,
            t_pool_s=t_pool_s,
            work_bits=work_bits,
            schedule=schedule,
            terms=terms,
            schema=schema,
            solver=solver,
            roster=Roster(tuple(founders)),
            committee=committee,
            atlas=_atlas(stations, site_of),
            vehicles={car: identity.public for car, identity in cars.items()},
        )
        genesis = Genesis(msgspec.msgpack.encode(federation))
    except ValueError as error:
        raise InputError(f"cannot found this federation: {error}") from None
    return Founding(genesis, root, {OPERATOR: operator} | cloudlets | stations | cars, site_of)
