"""Signing and checking messages.

A signature covers the protocol version, the federation, the topic, the sender, the time and the
body. So a message cannot be moved to another topic, round or federation, and a signed offer can
travel inside a list and still be checked.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta

from common.digests import digest_of
from common.errors import BadMessageError
from common.federation import Federation
from common.identity import Identity
from common.members import Id, Member
from common.messages import Message
from common.site import Record

VERSION = 1
# How far ahead of ours a sender's clock may run.
CLOCK_SKEW_S = 60.0

T = TypeVar("T")
M = TypeVar("M", bound=Message)
M_co = TypeVar("M_co", bound=Message, covariant=True)


class Envelope(Record, frozen=True, array_like=True):
    version: int
    sender: Id
    sent_at_us: Annotated[int, Meta(ge=0)]
    body: bytes
    signature: bytes


@dataclass(frozen=True, slots=True)
class Signed(Generic[M_co]):
    """A message whose signature has been checked, and the bytes that it came in."""

    message: M_co
    sender: str
    sent_at: float
    topic: str
    payload: bytes

    @property
    def digest(self) -> bytes:
        return digest(self.sender, self.message)


def digest(sender: str, message: Message) -> bytes:
    """Names a message whenever it was signed."""
    return digest_of(message.KIND, sender, message)


def topic(federation_id: str, kind: type[Message], address: str) -> str:
    return f"cloudletchain/{federation_id[:16]}/{kind.KIND}/{address}"


def kind_of(topic_name: str) -> str:
    levels = topic_name.split("/", 3)
    return levels[2] if len(levels) == 4 else ""


def _covered(federation_id: str, topic_name: str, sender: str, at_us: int, body: bytes) -> bytes:
    fields = ("cloudletchain", VERSION, federation_id, topic_name, sender, at_us)
    return msgspec.msgpack.encode((*fields, hashlib.sha256(body).digest()))


def sign(
    federation_id: str, identity: Identity, topic_name: str, body: bytes, sent_at_us: int
) -> bytes:
    covered = _covered(federation_id, topic_name, identity.id, sent_at_us, body)
    signature = identity.signing_key.sign(covered)
    return msgspec.msgpack.encode(Envelope(VERSION, identity.id, sent_at_us, body, signature))


def _decode(encoded: bytes, shape: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(encoded, type=shape)
    except (ValueError, OverflowError, RecursionError):
        raise BadMessageError("malformed", "it does not decode") from None


def envelope_of(kind: type[Message], payload: bytes) -> Envelope:
    """Raises BadMessageError."""
    if len(payload) > kind.MAX_BYTES:
        raise BadMessageError("oversized", f"{len(payload)} bytes, over {kind.MAX_BYTES}")
    envelope = _decode(payload, Envelope)
    if envelope.version != VERSION:
        raise BadMessageError("malformed", f"protocol version {envelope.version}")
    return envelope


def unpack(kind: type[M], payload: bytes) -> tuple[Envelope, M]:
    """Checks size and form only. Raises BadMessageError."""
    envelope = envelope_of(kind, payload)
    return envelope, _decode(envelope.body, kind)


def verify(
    federation: Federation,
    kind: type[M],
    payload: bytes,
    former: Mapping[str, Member | None] | None = None,
) -> Signed[M]:
    """Check everything but time and repetition, which take state. Raises BadMessageError.

    `former` members are accepted too, for what they signed before they were revoked.
    """
    envelope, message = unpack(kind, payload)
    sender = envelope.sender
    topic_name = topic(federation.id, kind, message.address(sender))
    if not kind.PROVES_ITSELF:
        role, member = federation.member(sender) or (None, (former or {}).get(sender))
        if member is None or (role is not None and role not in kind.SENDERS):
            roles = " or ".join(kind.SENDERS)
            raise BadMessageError("forged", f"the sender is not an enrolled {roles}")
        covered = _covered(federation.id, topic_name, sender, envelope.sent_at_us, envelope.body)
        if not member.has_signed(covered, envelope.signature):
            raise BadMessageError("forged", "the signature is wrong")
    return Signed(message, sender, envelope.sent_at_us / 1e6, topic_name, payload)


class ReplayGuard:
    """Accepts a sender's messages on a topic only while they are fresh and in order."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._latest: dict[tuple[str, str], tuple[float, float | None]] = {}

    def admit(self, signed: Signed[Message], now: float, *, retained: bool) -> None:
        """`retained` marks the copy that a broker hands over on subscription, perhaps again."""
        lifetime_s, is_state = signed.message.LIFETIME_S, signed.message.RETAINED
        horizon = now + CLOCK_SKEW_S
        if lifetime_s is not None and not now - lifetime_s <= signed.sent_at <= horizon:
            raise BadMessageError("stale", "it has expired or is post-dated; check both clocks")
        if signed.message.IDEMPOTENT:
            return
        # What was seen before a restart is forgotten, so nothing from back then is taken.
        if not is_state and signed.sent_at < self._started_at:
            raise BadMessageError("stale", "it was sent before this daemon started")
        key = (signed.sender, signed.topic)
        latest, _ = self._latest.get(key, (-1.0, None))
        is_repeat = signed.sent_at == latest and not (retained and is_state)
        # A stamp from a clock that was wrong does not lock its sender out.
        if is_repeat or signed.sent_at < latest <= horizon:
            raise BadMessageError("replayed", "it is no newer than the last one")
        self._latest[key] = (signed.sent_at, lifetime_s)

    def forget_expired(self, now: float) -> None:
        # The clock may have been ahead at the start, and corrected since.
        self._started_at = min(self._started_at, now)
        self._latest = {
            key: (sent_at, lifetime_s)
            for key, (sent_at, lifetime_s) in self._latest.items()
            if lifetime_s is None or sent_at >= now - lifetime_s
        }
