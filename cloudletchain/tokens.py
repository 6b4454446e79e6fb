"""An enrolment token: all that a new member needs, as one line of text. It is a secret."""

import base64
import binascii
import sys
from pathlib import Path
from typing import Literal

import msgspec

from common import mqtt
from common.brokers import Address, Broker
from common.config import read_file
from common.digests import Digest, digest_of
from common.errors import InputError
from common.ledger.transactions import Invitation, Signature
from common.members import Id, Key
from common.pki import Credential
from common.site import Record, Site

PREFIX = "cloudletchain-token-"
MAX_TOKEN_BYTES = 64 * 1024
CHECK_BYTES = 4


class Token(Record, frozen=True):
    format: Literal[1]
    genesis_hash: Digest
    root_certificate: bytes
    brokers: dict[Id, Address]
    # Lets its holder connect as a guest, who can do nothing but apply.
    guest: Credential
    invitation: Invitation
    operator_signature: Signature
    # The private half of the invitation's key. None in a token that only renews a certificate.
    seed: Key | None
    site: Site | None

    def __repr__(self) -> str:
        return f"Token({self.invitation.id!r})"

    def text(self) -> bytes:
        packed = msgspec.msgpack.encode(self)
        return PREFIX.encode() + base64.b64encode(packed + digest_of(packed)[:CHECK_BYTES]) + b"\n"


def read_token(path: Path) -> Token:
    """From a file, or `-` for standard input. Line breaks that an email added do no harm."""
    is_piped = str(path) == "-"
    content = sys.stdin.buffer.read(MAX_TOKEN_BYTES) if is_piped else read_file(path)
    source = "standard input" if is_piped else path
    _, prefix, encoded = b"".join(content.split()).partition(PREFIX.encode())
    if not prefix:
        raise InputError(f"{source}: this is not a token, which starts with {PREFIX}")
    try:
        decoded = base64.b64decode(encoded)
    except binascii.Error:
        decoded = b""
    packed, check = decoded[:-CHECK_BYTES], decoded[-CHECK_BYTES:]
    if check != digest_of(packed)[:CHECK_BYTES]:
        raise InputError(f"{source}: the token is cut short or altered; copy it again")
    try:
        token = msgspec.msgpack.decode(packed, type=Token)
        for address in token.brokers.values():
            Broker.at(address)
        mqtt.tls_context(token.root_certificate, token.guest)
    # Anyone can make its check digits, and the errors for damaged certificates share no base.
    except Exception as error:
        raise InputError(f"{source}: this release cannot read the token: {error}") from None
    return token
