"""`fit`: each table becomes a simulated party, and one real round joins and solves them."""

import math
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from agent.audit.gate import Gate
from agent.config import PrivacyDemands
from agent.light_client import LightClient
from agent.station.receipts import ReceiptDesk, StationVisit
from agent.vehicle.alignment import CarVisit
from agent.vehicle.learner import Learner
from common.brokers import Broker
from common.context import Context
from common.core import Core
from common.crypto.packing import SLOT_LIMIT
from common.crypto.paillier import encryptor_for
from common.errors import InputError
from common.files.parties import PartyTable
from common.founding import Founding, found
from common.model import privacy
from common.model.published import Model, loss_terms_of, theta_of
from common.model.schema import Block, Feature, Output, Party, Schema
from common.schedule import WEEK_S, Schedule
from common.site import Bank, Product, Record, Site
from firmware_sim.fit.pairing import FuelDesk, PairingLearner
from firmware_sim.stage import open_stage

# Finer than this adds time, and no accuracy that a table's own digits would show.
FRACTION_BITS = range(22, 11, -1)
# More than a device allows: up to 150 MB with a 3072-bit key, for a fifth off each encryption.
MAX_WINDOW_BITS = 10
_PRODUCTS = {"charger": Product("ccs2", 0.0, 50.0), "fuel": Product("e10", 0.0)}

Tables = Mapping[Party, PartyTable]


class FitResult(Record, frozen=True):
    records: int
    weights: dict[str, dict[str, float]]
    # At the weights, from the noised sums; they add up to the loss.
    loss_terms: dict[str, float]
    noise_multiplier: float
    epsilon: float
    delta: float
    key_bits: int


def schema_for(tables: Tables, ridge: float, terms: privacy.Terms) -> Schema:
    """Entries lie in [-1, 1], so these clip norms never clip."""
    blocks = tuple(
        Block(
            party,
            math.sqrt(len(table.columns) + (table.labels is not None)),
            tuple(Feature(name) for name in table.columns),
        )
        for party in ("vehicle", "fuel", "charger")
        if (table := tables.get(party)) is not None
    )
    # Weights of this size would give predictions about as large as the labels can be.
    prior = 1 / math.sqrt(sum(len(block.features) for block in blocks))
    for bits in FRACTION_BITS:
        schema = Schema((Output("label", 1.0, prior),), blocks, ridge, bits, paired=True)
        if privacy.largest_upload_slot(schema, terms, committee_faults=1) < SLOT_LIMIT:
            return schema
    raise InputError("too little headroom for this much noise: lower --noise-multiplier")


def _rows(table: PartyTable) -> list[tuple[float, ...]]:
    """The reference model is zero, so each residual is just minus the label."""
    labels = np.zeros(len(table.ids)) if table.labels is None else table.labels
    return [tuple(row) for row in np.c_[table.features, -labels].tolist()]


def _station(
    table: PartyTable, desk_type: type[ReceiptDesk], demands: PrivacyDemands
) -> Callable[[Context], Core]:
    def build(context: Context) -> Core:
        ledger = LightClient(context)
        desk = desk_type(context, Gate(context, demands), ledger)
        for record_id, row in zip(table.ids, _rows(table), strict=True):
            desk.add(StationVisit(0, frozenset([record_id.encode()]), row))
        return Core(context, [ledger, desk])

    return build


class VehicleParty(Core):
    def __init__(self, context: Context, table: PartyTable, demands: PrivacyDemands) -> None:
        stations = tuple(context.federation.station)
        learner_type = PairingLearner if len(stations) == 2 else Learner
        ledger = LightClient(context)
        self.learner = learner_type(context, Gate(context, demands), ledger)
        self.learner.held_bytes = math.inf
        for record_id, row in zip(table.ids, _rows(table), strict=True):
            self.learner.add(CarVisit(0, record_id.encode(), stations, row))
        super().__init__(context, [ledger, *self.learner.duties])


async def _run_round(
    founding: Founding, tables: Tables, broker: Broker, folder: Path
) -> tuple[int, Model]:
    federation = founding.federation
    # These parties are the caller's own, so they accept whatever noise the caller asked for.
    demands = PrivacyDemands(math.inf, privacy.DEFAULT_DELTA, 1, federation.terms.max_visits)
    async with open_stage(founding, broker, folder, federation.schedule.opens_at(0)) as stage:
        cloudlets = [stage.start_cloudlet(member) for member in federation.roster.cloudlet]
        for station in federation.station.values():
            desk_type = FuelDesk if station.kind == "fuel" else ReceiptDesk
            stage.start(station.id, _station(tables[station.kind], desk_type, demands))
        vehicle = stage.start(
            next(iter(federation.vehicles)),
            lambda context: VehicleParty(context, tables["vehicle"], demands),
        )
        await stage.connect()
        await stage.run_until("the upload", lambda: vehicle.learner.delivery.has_delivered(0))
        stage.now = federation.schedule.settles_at(0)
        await stage.run_until("the model", lambda: cloudlets[0].chain.model is not None)
    model = cloudlets[0].chain.model
    assert model is not None
    return vehicle.learner.rounds["0"].visits, model


async def fit(
    tables: Tables,
    broker: Broker,
    *,
    ridge: float,
    noise_multiplier: float | None,
    key_bits: int,
) -> FitResult:
    # The one vehicle party is the whole cohort, and so carries the whole noise.
    terms = replace(
        privacy.default_terms(), min_cohort=1, max_cohort=1, max_visits=len(tables["vehicle"].ids)
    )
    if noise_multiplier is not None:
        terms = replace(terms, noise_multiplier=noise_multiplier)
    schema = schema_for(tables, ridge, terms)
    founding = found(
        sites=[Site(party, 0, 0, (Bank(1, (_PRODUCTS[party],)),)) for party in schema.parties[1:]],
        vehicles=1,
        brokers=[None] * 4,
        schema=schema,
        terms=terms,
        schedule=Schedule.every(WEEK_S, starts_at=0),
        key_bits=key_bits,
    )
    layout = founding.federation.layout
    encryptions = sum(
        len(tables[p].ids) * layout.receipt_ciphertexts(p) for p in schema.parties[1:]
    )
    if "fuel" in tables:
        encryptions += len(tables["fuel"].ids) * layout.row_ciphertexts("charger")
    # Held to the end, so that every party uses this table instead of building its own.
    _shared_table = encryptor_for(layout.key, encryptions, MAX_WINDOW_BITS)
    with tempfile.TemporaryDirectory() as folder:
        records, model = await _run_round(founding, tables, broker, Path(folder))

    theta = theta_of(schema, model)
    noise = terms.noise_multiplier
    return FitResult(
        records=records,
        weights={
            party: dict(zip(table.columns, theta[0, schema.weights[party]].tolist(), strict=True))
            for party, table in tables.items()
        },
        loss_terms=loss_terms_of(schema, model),
        noise_multiplier=noise,
        epsilon=privacy.epsilon_for(noise_multiplier=noise, delta=privacy.DEFAULT_DELTA),
        delta=privacy.DEFAULT_DELTA,
        key_bits=key_bits,
    )
