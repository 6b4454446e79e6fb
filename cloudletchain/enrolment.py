"""A new member's side of enrolment. Its keys are made here, and only their public halves leave."""

import secrets
import ssl
import time
from pathlib import Path

import aiomqtt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cloudletchain import member_files as files
from cloudletchain.session import KEEPALIVE_S, Question, Session
from cloudletchain.tokens import Token
from common import mqtt, pki
from common.brokers import Broker
from common.config import load_genesis, load_identity
from common.database import naming_errors
from common.errors import InputError
from common.identity import Identity
from common.ledger.blocks import Genesis
from common.ledger.messages import Admission, Application
from common.ledger.transactions import Enrol, RefusedError, Transaction
from common.private_files import require_unused, write_private

ASK_EVERY_S = 1.0
# A refusal is only one cloudlet's word, so the others get this long to say otherwise.
DOUBT_S = 3.0


def _identity_in(folder: Path, token: Token) -> Identity:
    """Stored before it is sent, so that an enrolment that is cut off can be run again."""
    member, path = token.invitation.id, folder / files.KEY
    if not path.exists():
        if token.seed is None:
            raise InputError(f"{folder}: this token renews {member}, whose key is not here")
        require_unused(folder)
        with naming_errors(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, msgspec.json.encode(Identity.generate(member)))
    identity = load_identity(path)
    if identity.id != member:
        raise InputError(
            f"{folder}: it holds the key of {identity.id}, and the token is for {member}"
        )
    genesis = folder / files.GENESIS
    if genesis.exists() and load_genesis(genesis).header.hash != token.genesis_hash:
        raise InputError(f"{folder}: it belongs to another federation than the token")
    return identity


class Applicant:
    def __init__(self, token: Token, identity: Identity) -> None:
        self.admitted: tuple[Genesis, pki.Credential] | None = None
        self.refusal: str | None = None
        self._token = token
        self._identity = identity
        self._tls_key = pki.new_key()
        self._refused_at = 0.0
        federation_id, enrolment = token.genesis_hash.hex(), None
        if token.seed is not None:
            action = Enrol(token.invitation, token.operator_signature, identity.public)
            key = Ed25519PrivateKey.from_private_bytes(token.seed)
            enrolment = Transaction.signed(federation_id, action, key)
        point = pki.public_point(self._tls_key)
        signature = identity.signing_key.sign(Application.covered(federation_id, point))
        self.application = Application(
            secrets.token_hex(16), identity.id, enrolment, point, signature
        )

    def _is_enrolled(self, genesis: Genesis, admission: Admission) -> bool:
        if self._token.seed is None:
            return True
        if admission.proof is None:
            return False
        action = admission.proof.verify(genesis)[1].action()
        return isinstance(action, Enrol) and action.member == self._identity.public

    def is_done(self, admission: Admission) -> bool:
        if admission.refusal is not None:
            if self.refusal is None:
                self.refusal, self._refused_at = admission.refusal, time.monotonic()
            return time.monotonic() - self._refused_at >= DOUBT_S
        token, credential = self._token, pki.Credential(self._tls_key, admission.chain)
        host = token.invitation.broker and Broker.at(token.invitation.broker).host
        try:
            genesis = Genesis(admission.genesis)
            if genesis.header.hash != token.genesis_hash or not self._is_enrolled(
                genesis, admission
            ):
                return False
        except (ValueError, RefusedError):
            return False
        if credential.is_valid(token.root_certificate, self._identity.id, host, time.time()):
            self.admitted = (genesis, credential)
        return self.admitted is not None


async def _prove(session: Session, token: Token, credential: pki.Credential) -> None:
    cause = None
    for broker in session.brokers:
        try:
            tls = mqtt.tls_context(token.root_certificate, credential)
            async with mqtt.connection(broker, session.identity.id, tls, KEEPALIVE_S):
                return
        except (aiomqtt.MqttError, ssl.SSLError) as error:
            cause = error
    raise InputError(f"no broker takes the new certificate ({cause}); run this again")


async def enrol(token: Token, folder: Path, timeout_s: float) -> None:
    invitation, now = token.invitation, time.time()
    if now > invitation.expires_at:
        ended = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(invitation.expires_at))
        raise InputError(f"the token of {invitation.id} expired at {ended}; ask for a new one")
    identity = _identity_in(folder, token)
    brokers = {name: Broker.at(address) for name, address in token.brokers.items()}
    tls = mqtt.tls_context(token.root_certificate, token.guest)
    session = Session(token.genesis_hash.hex(), identity, [*brokers.values()], tls, timeout_s)
    applicant = Applicant(token, identity)
    application = applicant.application
    await session.ask(
        Question(
            lambda: [application], ASK_EVERY_S, Admission, application.reply_to, applicant.is_done
        )
    )
    if applicant.admitted is None:
        silence = "no block was made in time; are enough cloudlets running? Run this again"
        raise InputError(f"cannot enrol {identity.id}: {applicant.refusal or silence}")
    genesis, credential = applicant.admitted
    await _prove(session, token, credential)
    write_private(folder / files.GENESIS, genesis.body)
    write_private(folder / files.CERTIFICATE, credential.pem())
    # Its owner may have edited it, and a renewal must not undo that.
    if not (folder / files.CONFIG).exists():
        own = Broker.at(invitation.broker) if invitation.broker else None
        brokers |= {identity.id: own} if own else {}
        write_private(
            folder / files.CONFIG, files.config_text(invitation.role, brokers, own, token.site)
        )
