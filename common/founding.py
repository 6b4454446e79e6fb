"""Founding a federation: the one moment at which its whole private key exists."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from common.crypto import threshold
from common.crypto.paillier import generate_key
from common.errors import InputError
from common.federation import Committee, Federation, Station
from common.identity import Identity
from common.model import privacy
from common.model.schema import Schema
from common.model.solver import Solver
from common.schedule import Schedule
from common.site import Site
from common.zones import plan_zones


@dataclass(frozen=True)
class Founding:
    federation: Federation
    identities: dict[str, Identity]
    sites: dict[str, Site]


def _ids(role: str, count: int) -> list[str]:
    return [f"{role}-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def found(
    *,
    sites: Sequence[Site],
    vehicles: int,
    cloudlets: int,
    schema: Schema,
    terms: privacy.Terms,
    schedule: Schedule,
    faults: int = 1,
    solver: Solver = "newton",
    key_bits: int,
) -> Founding:
    """With fewer than four cloudlets no fault is tolerated, and each holds the whole exponent."""
    if cloudlets < 4 and faults == 1:
        faults = 0
    if cloudlets <= 3 * faults:
        raise InputError(f"tolerating {faults} faulty cloudlets takes {3 * faults + 1} or more")
    try:
        public, private = generate_key(key_bits)
    except ValueError as error:
        raise InputError(f"--key-bits {key_bits}: {error}") from None

    cloudlet_ids, vehicle_ids = _ids("cloudlet", cloudlets), _ids("vehicle", vehicles)
    site_of = dict(zip(_ids("station", len(sites)), sites, strict=True))
    members = tuple(cloudlet_ids[: 3 * faults + 1] if faults else cloudlet_ids)
    pieces = {
        member: {number: piece.to_bytes(key_bits // 8) for number, piece in held.items()}
        for member, held in threshold.deal(private, members, faults).items()
    }
    identities = {
        member: Identity.generate(member, pieces.get(member))
        for member in (*cloudlet_ids, *site_of, *vehicle_ids)
    }
    stations = tuple(
        Station(
            **msgspec.structs.asdict(identities[station].public),
            kind=site.kind,
            latitude=site.latitude,
            longitude=site.longitude,
        )
        for station, site in site_of.items()
    )
    modulus = public.n.to_bytes(key_bits // 8)
    try:
        federation = Federation(
            format=1,
            cloudlets=tuple(identities[each].public for each in cloudlet_ids),
            stations=stations,
            vehicles=tuple(identities[each].public for each in vehicle_ids),
            zones=plan_zones(site_of),
            committee=Committee(
                1, members, faults, modulus, public.encode([public.randomiser_base])
            ),
            schedule=schedule,
            terms=terms,
            schema=schema,
            solver=solver,
        )
        # Reading it back applies every bound, and gives the id that its members will compute.
        federation = msgspec.json.decode(msgspec.json.encode(federation), type=Federation)
    except ValueError as error:
        raise InputError(f"cannot found this federation: {error}") from None
    return Founding(federation, identities, site_of)
