"""Members as the ledger knows them: an id, public keys, and for some a place or a broker."""

from typing import Annotated, Literal

from msgspec import Meta
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from common.brokers import Address, Broker
from common.digests import Hashed
from common.site import Kind, Latitude, Longitude

# Ids become topic levels and user names, so they exclude MQTT's separator and wildcards.
ID_PATTERN = r"\A[a-z0-9][a-z0-9-]{0,39}\Z"
Id = Annotated[str, Meta(pattern=ID_PATTERN)]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
# A guest holds an enrolment token, and is not a member yet.
Role = Literal["cloudlet", "station", "vehicle", "operator", "guest"]

OPERATOR = "operator"
GUEST = "guest"
# Addresses a request to every cloudlet, for a member whose own list of them may be out of date.
ANY_CLOUDLET = "any"
SHARED_BROKER = "shared"
RESERVED_IDS = frozenset({OPERATOR, GUEST, ANY_CLOUDLET, SHARED_BROKER})


def is_signed_by(verify_key: bytes, covered: bytes, signature: bytes) -> bool:
    # libsodium takes half as long as OpenSSL. It raises ValueError for a wrong length.
    try:
        VerifyKey(verify_key).verify(covered, signature)
    except (BadSignatureError, ValueError):
        return False
    return True


class Member(Hashed, frozen=True):
    id: Id
    verify_key: Key
    sealing_key: Key

    def has_signed(self, covered: bytes, signature: bytes) -> bool:
        return is_signed_by(self.verify_key, covered, signature)


class Cloudlet(Member, frozen=True):
    # None where the federation shares one broker.
    broker: Address | None
    # It registers itself once it runs and has caught up. Were it counted any earlier, one that
    # never started could take the chain's quorum away.
    is_registered: bool

    def __post_init__(self) -> None:
        if self.broker is not None:
            Broker.at(self.broker)

    @classmethod
    def of(cls, member: Member, broker: str | None, *, is_registered: bool) -> "Cloudlet":
        return cls(member.id, member.verify_key, member.sealing_key, broker, is_registered)


class Place(Hashed, frozen=True):
    """A site that the operator has put on the ledger, and whose agent has yet to enrol."""

    id: Id
    kind: Kind
    latitude: Latitude
    longitude: Longitude


class Station(Member, frozen=True):
    kind: Kind
    latitude: Latitude
    longitude: Longitude

    @classmethod
    def of(cls, member: Member, place: Place) -> "Station":
        keys = (member.verify_key, member.sealing_key)
        return cls(member.id, *keys, place.kind, place.latitude, place.longitude)
