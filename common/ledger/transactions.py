"""What a transaction can say, and who has to sign it."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta

from common.brokers import Address, Broker
from common.committee import Committee
from common.digests import Digest, Hashed, digest_of
from common.federation import BatteryStart, BatteryVerdict, Cohort, ModelName, RoundNumber
from common.members import Id, Key, Member, Place
from common.schedule import Timestamp
from common.site import Record
from common.zones import ZonePlan

Signature = Annotated[bytes, Meta(max_length=64)]


class RefusedError(Exception):
    """A transaction or block breaks the ledger's rules. The text says which."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RefusedError(otherwise)


class Invitation(Hashed, frozen=True):
    """The operator's word that whoever holds a token's key may take this id, once."""

    id: Id
    role: Literal["cloudlet", "station", "vehicle"]
    token_key: Key
    expires_at: Timestamp
    broker: Address | None = None

    def __post_init__(self) -> None:
        if self.broker is not None:
            Broker.at(self.broker)

    def covered(self, federation_id: str) -> bytes:
        return digest_of("cloudletchain invitation", federation_id, self)


class Act(Hashed, frozen=True, tag_field="type"):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class Enrol(Act, frozen=True, tag="enrol"):
    """Signed with the token's key."""

    invitation: Invitation
    operator_signature: Signature
    member: Member


class Register(Act, frozen=True, tag="register"):
    """An enrolled cloudlet becomes a validator. Signed by that cloudlet."""

    cloudlet: Id


class Order(Act, frozen=True, kw_only=True):
    """Signed by the operator."""

    # Or a cloudlet could hold one back, and bring it out months after the operator gave up on it.
    expires_at: Timestamp | None = None


class Revoke(Order, frozen=True, tag="revoke"):
    """Ends a device's or a cloudlet's membership, or cancels its token."""

    member: Id


class AddSites(Order, frozen=True, tag="add-sites"):
    places: Annotated[tuple[Place, ...], Meta(min_length=1)]
    # Each zone that changes, in full.
    zones: tuple[ZonePlan, ...]


class Deal(Order, frozen=True, tag="deal"):
    committee: Committee


class RollBack(Order, frozen=True, tag="roll-back"):
    """Withdraws the station model, or the battery model, that is in use."""

    model: ModelName


class StartBattery(Order, frozen=True, tag="start-battery"):
    """Its annex is the array of the model and the check set."""

    start: BatteryStart


class OpenRound(Act, frozen=True, tag="open-round"):
    round: RoundNumber
    epoch: int
    min_cohort: int


class CommitCohort(Act, frozen=True, tag="commit-cohort"):
    """Its annex is the *roll*: the uploads' digests, in rising order."""

    round: RoundNumber
    cohort: Cohort


class PublishModel(Act, frozen=True, tag="publish-model"):
    """Its annex is the model. With no digest, the opened sums were out of range and gave none."""

    round: RoundNumber
    digest: Digest | None


class PublishBattery(Act, frozen=True, tag="publish-battery"):
    """Comes before the round's PublishModel. Its annex is the model, if that was accepted."""

    round: RoundNumber
    verdict: BatteryVerdict
    digest: Digest | None


OperatorAction = Revoke | AddSites | Deal | RollBack | StartBattery
# Unsigned: a miner makes them, and each validator checks them against what it holds itself.
RoundAction = OpenRound | CommitCohort | PublishBattery | PublishModel
Action = Enrol | Register | OperatorAction | RoundAction

_ACTIONS: msgspec.msgpack.Decoder[Action] = msgspec.msgpack.Decoder(Action)


class Transaction(Record, frozen=True, array_like=True, dict=True):
    """Hashes are over `body` as it was sent, so no byte of it can change unseen."""

    body: bytes
    signature: Signature = b""
    # Bulk that the body names by hash, and that a proof therefore need not carry.
    annex: bytes = b""

    @classmethod
    def unsigned(cls, action: RoundAction, annex: bytes = b"") -> "Transaction":
        return cls(msgspec.msgpack.encode(action), b"", annex)

    @classmethod
    def signed(
        cls, federation_id: str, action: Action, key: Ed25519PrivateKey, annex: bytes = b""
    ) -> "Transaction":
        body = msgspec.msgpack.encode(action)
        return cls(body, key.sign(cls(body).covered(federation_id)), annex)

    @classmethod
    def from_leaf(cls, leaf: bytes) -> "Transaction":
        return msgspec.msgpack.decode(leaf, type=cls)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @property
    def leaf(self) -> bytes:
        return msgspec.msgpack.encode((self.body, self.signature))

    @property
    def size(self) -> int:
        return len(self.body) + len(self.signature) + len(self.annex)

    def covered(self, federation_id: str) -> bytes:
        return digest_of("cloudletchain transaction", federation_id, self.body)

    def action(self) -> Action:
        """Raises RefusedError."""
        return self._action

    @cached_property
    def _action(self) -> Action:
        try:
            return _ACTIONS.decode(self.body)
        # Looking for the tag, msgspec skips over the other values, however deeply they nest.
        except (ValueError, OverflowError, RecursionError):
            raise RefusedError("a transaction does not decode") from None
