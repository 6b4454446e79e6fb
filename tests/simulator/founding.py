"""A tiny federation whose every key is pinned, so that a seed gives the same bytes anywhere."""

import hashlib
import math
import random
from functools import cache
from types import SimpleNamespace
from unittest import mock

import gmpy2
import msgspec
import numpy as np
from phe.paillier import PaillierPrivateKey, PaillierPublicKey

from common import pki
from common.committee import Committee, Secrets
from common.crypto import paillier, threshold
from common.federation import Federation, Roster
from common.identity import Identity
from common.ledger.blocks import Genesis
from common.members import OPERATOR, Cloudlet
from common.messages import Upload
from common.model import privacy
from common.model.layout import Layout
from common.model.schema import Block, Feature, Output, Schema
from common.schedule import Schedule

ROUND = 0
SCHEDULE = Schedule(starts_at=0.0, round_s=1000.0, upload_window_s=400.0, tick_s=5.0)
SCHEMA = Schema(
    outputs=(Output("log_pace", 1.0, 0.2),),
    blocks=tuple(Block(party, 1.0, (Feature(party),)) for party in ("vehicle", "charger")),
    ridge=0.001,
    fraction_bits=16,
)
CARS = tuple(f"vehicle-{number}" for number in range(1, 6))
# It signs two uploads, so that a liar has a car to count twice.
TWO_FACED_CAR = CARS[0]
KEY_BYTES = paillier.MIN_KEY_BITS // 8


def cloudlet_names(count):
    return [f"cloudlet-{number:02}" for number in range(1, count + 1)]


@cache
def identity_of(member):
    seeds = (hashlib.sha256(f"{member} {use}".encode()).digest() for use in range(3))
    return Identity(1, member, *seeds)


@cache
def public_of(member):
    return identity_of(member).public


@cache
def _keys():
    rng, bits = random.Random(0), paillier.MIN_KEY_BITS // 2
    p, q = (int(gmpy2.next_prime(rng.getrandbits(bits) | 3 << bits - 2)) for _ in range(2))
    n = p * q
    base = int(gmpy2.powmod(rng.randrange(n), n, n * n))
    return paillier.PublicKey(n, base), PaillierPrivateKey(PaillierPublicKey(n), p, q)


@cache
def layout():
    return Layout(SCHEMA, _keys()[0])


def _short_secrets(module):
    """Seeded, and short so that raising to them is quick."""
    rng = random.Random(0)

    def draw(_):
        return rng.getrandbits(64)

    return mock.patch.object(module, "secrets", SimpleNamespace(randbelow=draw, randbits=draw))


@cache
def pieces_dealt(faults):
    with _short_secrets(threshold):
        return threshold.deal(_keys()[1], cloudlet_names(3 * faults + 1), faults)


def _committee(faults):
    """HPKE cannot be seeded, so the secrets lie unsealed, and `shortcuts` reads them as such."""
    key, unsealed = _keys()[0], {}
    for member, pieces in pieces_dealt(faults).items():
        encoded = {number: piece.to_bytes(KEY_BYTES) for number, piece in pieces.items()}
        unsealed[member] = msgspec.msgpack.encode(Secrets(encoded, {}, pki.Credential(b"", ())))
    modulus, base = int(key.n).to_bytes(KEY_BYTES), key.encode([key.randomiser_base])
    # Its rounds train no battery model, so these are never used.
    mask_keys = (public_of(OPERATOR).sealing_key,) * math.comb(len(unsealed), faults)
    return Committee(1, faults, modulus, base, mask_keys, unsealed)


@cache
def uploads():
    """Each as its car, the message, and the plain slots inside."""
    rng, made = random.Random(0), []
    encryptor, one = paillier.Encryptor(layout().key, 1), 2**SCHEMA.fraction_bits
    with _short_secrets(paillier):
        for car in (*CARS, TWO_FACED_CAR):
            row = [math.trunc(rng.uniform(-0.5, 0.5) * one) for _ in range(SCHEMA.width)]
            slots = layout().plain_slots(np.array([row]))
            made.append(
                (car, Upload(ROUND, 1, layout().encrypt_upload(slots, {}, encryptor)), slots)
            )
    return made


def genesis_of(size, committee_faults=1, salt=0):
    """`salt` changes the federation's id, and so the order of miners."""
    cloudlets = (
        Cloudlet.of(public_of(name), None, is_registered=True) for name in cloudlet_names(size)
    )
    federation = Federation(
        format=1,
        operator=public_of(OPERATOR),
        root_certificate=str(salt).encode(),
        certificate_lifetime_s=3600.0,
        t_pool_s=0.5,
        work_bits=3,
        schedule=SCHEDULE,
        terms=privacy.Terms(noise_multiplier=1.0, min_cohort=2, max_cohort=1000),
        schema=SCHEMA,
        roster=Roster(tuple(cloudlets)),
        committee=_committee(committee_faults),
        vehicles={car: public_of(car) for car in CARS},
    )
    return Genesis(msgspec.msgpack.encode(federation))
