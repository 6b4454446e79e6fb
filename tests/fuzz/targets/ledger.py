"""Genesis blocks, tokens, proofs, key files, and transactions with what they carry."""

import asyncio
import base64
import dataclasses
import io
import shutil
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from unittest.mock import AsyncMock, patch

import msgspec
import typer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from cloudlet.chain import round_rules, rules
from cloudlet.chain.descriptions import describe_transaction
from cloudlet.chain.inspection import Evidence
from cloudletchain import enrolment, tokens
from cloudletchain.ledger import check
from common import pki
from common.battery.health import shipped_health_model
from common.battery.known_range import TRAITS, KnownRange
from common.battery.published import Weights
from common.battery.windows import SMALL
from common.config import load_credential, load_genesis, load_identity
from common.digests import digest_of
from common.errors import InputError
from common.federation import Federation
from common.ledger import transactions as acts
from common.ledger.blocks import Genesis
from common.ledger.transactions import RefusedError, Transaction
from common.members import Place
from common.model.published import model_digest
from common.zoning import plan_zones
from tests.fuzz.cores import founding, require_sound
from tests.fuzz.forms import as_bytes, as_json, as_msgpack
from tests.fuzz.samples import SITE
from tests.fuzz.target import Decoder, written
from tests.fuzz.templates import Template
from tests.support.federation import Bench
from tests.support.ledger import Ledger, a_model

WORDS = (
    *("cloudlet", "station", "vehicle", "cloudlet-1", "station-1", "vehicle-1", "zone-1", "zone-2"),
    *("operator", "guest", "any", "mqtt://localhost:1", "[::1]:0", "a..b", "charger", "fuel"),
    *("enrol", "register", "revoke", "accepted", "worse", "called-off", "gradient"),
)
FEDERATION_ID = founding().federation.id
MEMBERS = ("cloudlet-1", "station-1", "vehicle-1")
TOKEN_KEY = Ed25519PrivateKey.generate()
encode = msgspec.msgpack.encode


def _history():
    """Each kind of transaction, with the blocks and the time before it."""
    ledger = Ledger(founding())
    places = (Place("station-9", "charger", SITE.latitude, SITE.longitude),)
    ledger.add(acts.AddSites(places, plan_zones(ledger.federation.atlas, places)))
    ledger.add(ledger.token("station-9", "station")())
    ledger.join("edge-1")
    ledger.add(acts.Revoke("edge-1"))
    ledger.deal(*ledger.federation.roster.validators)
    ledger.learn(0, 0.0)
    ledger.add(acts.RollBack(ledger.federation.progress.models[-1]))
    ledger.start_battery()
    ledger.learn_battery(1, shipped_health_model().weights)
    ledger.add(acts.Revoke("station-2"))
    ledger.add(acts.Revoke("vehicle-2"))
    return ledger


HISTORY = _history()


def _ledger_before(height):
    ledger = Ledger(HISTORY.founding, HISTORY.blocks[height].header.time)
    ledger.chain.federation = FEDERATIONS[height - 1]
    ledger.chain.head, ledger.blocks = HISTORY.blocks[height - 1], HISTORY.blocks[:height]
    return ledger


def _federations():
    ledger = Ledger(founding())
    yield ledger.federation
    for final in HISTORY.blocks[1:]:
        ledger.chain.append(final)
        yield ledger.federation


FEDERATIONS = list(_federations())


def _authorised(ledger, action, annex):
    """As whoever may make such a transaction would send it."""
    if isinstance(action, acts.RoundAction):
        return Transaction.unsigned(action, annex)
    if isinstance(action, acts.Enrol):
        key = TOKEN_KEY.public_key().public_bytes_raw()
        invitation = replace(action.invitation, token_key=key)
        signature = (
            founding().identities["operator"].signing_key.sign(invitation.covered(FEDERATION_ID))
        )
        action = replace(action, invitation=invitation, operator_signature=signature)
        return Transaction.signed(FEDERATION_ID, action, TOKEN_KEY)
    signer = "edge-1" if isinstance(action, acts.Register) else "operator"
    return replace(ledger.sign(action, signer), annex=annex)


def _apply(height, body, annex):
    """A block that a miner would make must be one that every member can follow."""
    ledger = _ledger_before(height)
    try:
        transaction = _authorised(ledger, Transaction(body).action(), annex)
        describe_transaction(transaction)
        rules.require_authority(ledger.federation, transaction, transaction.action())
        round_rules.require_annex(ledger.federation, transaction.action(), annex)
    except RefusedError as error:
        raise InputError(str(error)) from None
    if (block := ledger.chain.mine([transaction], 0, ledger.now)) is None:
        raise InputError("it does not apply")
    ledger.chain.append(final := ledger.finalise(block))
    ledger.blocks.append(final)
    after = replace(ledger.federation, id="")
    assert msgspec.msgpack.decode(encode(after), type=Federation).digest == after.digest
    for member in MEMBERS:
        if member not in after.revoked:
            require_sound(ledger.bench(member))


def check_transaction(height, template, content, _):
    _apply(height, template.fill(content), HISTORY.blocks[height].block.transactions[0].annex)


def _height_of(kind):
    actions = (final.block.transactions[0].action() for final in HISTORY.blocks[1:])
    return next(at for at, action in enumerate(actions, 1) if isinstance(action, kind))


def check_model(content, _):
    action = acts.PublishModel(0, model_digest(content))
    _apply(_height_of(acts.PublishModel), encode(action), content)


def check_weights(content, _):
    annex = WEIGHTS.fill(content)
    action = acts.PublishBattery(1, "accepted", model_digest(annex))
    _apply(_height_of(acts.PublishBattery), encode(action), annex)


def check_genesis(content, folder):
    genesis = load_genesis(written(folder, "genesis", GENESIS.fill(content)))
    # An agent refuses to start on any other.
    is_live = genesis.federation.schema.is_for_visits
    for member in MEMBERS if is_live else ():
        require_sound(Bench(dataclasses.replace(founding(), genesis=genesis), member))


def check_token(content, folder):
    """As far as its first connection, which is not made."""
    packed = content + digest_of(content)[: tokens.CHECK_BYTES]
    token = tokens.read_token(
        written(folder, "token", tokens.PREFIX.encode() + base64.b64encode(packed))
    )
    shutil.rmtree(folder / "member", ignore_errors=True)
    session = AsyncMock(**{"ask.side_effect": ConnectionAbortedError})
    with patch.object(enrolment, "Session", lambda *_: session), suppress(ConnectionAbortedError):
        asyncio.run(enrolment.enrol(token, folder / "member", 1))


def check_token_text(content, folder):
    tokens.read_token(written(folder, "token", content))


def check_proof(content, folder):
    path = written(folder, "proof", content)
    try:
        federation_id = Genesis(
            base64.b64decode(msgspec.json.decode(content)["genesis"])
        ).federation.id
    except Exception:
        federation_id = FEDERATION_ID
    try:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()):
            check(path, federation_id, as_json=True)
    except typer.Exit:
        raise InputError("it does not hold") from None


def check_secret(load, content, folder):
    (path := written(folder, "secret", content)).chmod(0o600)
    load(path)


def _load_certificate(path):
    credential = load_credential(path)
    credential.names("van-1")
    return credential.expires_at


GENESIS = Template(founding().genesis.body)
_RANGE = KnownRange(((0.0,) * TRAITS,), 1.0, (0.0, 40.0))
WEIGHTS = Template(encode(Weights(1, bytes(4 * SMALL.parameters), _RANGE)))
_GUEST = pki.make_credential(founding().root, "guest", now=time.time(), lifetime_s=3600)
_TOKEN = tokens.Token(
    1,
    bytes.fromhex(FEDERATION_ID),
    founding().federation.root_certificate,
    {"cloudlet-1": "127.0.0.1:1"},
    _GUEST,
    acts.Invitation("station-9", "station", bytes(32), 1e10, "localhost:1"),
    bytes(64),
    bytes(32),
    SITE,
)
_PROOF = Evidence(1, founding().genesis.body, HISTORY.chain.prove(_height_of(acts.Revoke), 0))


def _decoder_for(height):
    template = Template(HISTORY.blocks[height].block.transactions[0].body)
    return Decoder(partial(check_transaction, height, template), as_msgpack, [template.seed])


DECODERS = [
    Decoder(check_genesis, as_msgpack, [GENESIS.seed]),
    Decoder(check_token, as_msgpack, [encode(_TOKEN)]),
    Decoder(check_token_text, as_bytes, [_TOKEN.text()]),
    Decoder(check_proof, as_json, [msgspec.json.encode(_PROOF)]),
    Decoder(
        partial(check_secret, lambda path: load_identity(path).public),
        as_json,
        [msgspec.json.encode(founding().identities["vehicle-1"])],
    ),
    Decoder(partial(check_secret, _load_certificate), as_bytes, [_GUEST.pem()]),
    Decoder(check_model, as_msgpack, [encode(a_model(founding().federation, 0, 0.1))]),
    Decoder(check_weights, as_msgpack, [WEIGHTS.seed]),
    *map(_decoder_for, range(1, len(HISTORY.blocks))),
]
