"""A damaged certificate, in a file or in a token, gets a message."""

import base64
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from cloudletchain.tokens import Token, read_token
from common import pki
from common.config import load_credential
from common.errors import InputError
from common.ledger.transactions import Invitation
from common.private_files import write_private

ROOT = pki.make_root(time.time())
GOOD = pki.make_credential(ROOT, "van-1", now=time.time(), lifetime_s=3600)
# The object identifier of an elliptic-curve key, and one that means nothing.
KEY_TYPES = bytes.fromhex("2a8648ce3d0201"), bytes.fromhex("2a8648ce3c0201")


def pem(label, der):
    return b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, base64.encodebytes(der), label)


@pytest.mark.parametrize(
    ("key", "certificate"),
    [
        (GOOD.key.replace(*KEY_TYPES), GOOD.chain[0]),
        (GOOD.key, GOOD.chain[0].replace(*KEY_TYPES)),
        (GOOD.key, GOOD.chain[0].replace(b"van-1", b"van-\xff")),
    ],
    ids=["key", "public key", "subject"],
)
def test_a_damaged_certificate_file_is_refused(tmp_path, key, certificate):
    write_private(tmp_path / "a.pem", pem(b"PRIVATE KEY", key) + pem(b"CERTIFICATE", certificate))
    with pytest.raises(InputError, match=r"a\.pem: it does not hold a key and its certificate"):
        load_credential(tmp_path / "a.pem")


def test_a_key_of_another_kind_names_nobody():
    form = serialization.Encoding.DER, serialization.PrivateFormat.PKCS8
    key = Ed25519PrivateKey.generate().private_bytes(*form, serialization.NoEncryption())
    assert (GOOD.names("van-1"), replace(GOOD, key=key).names("van-1")) == (True, False)


@pytest.mark.parametrize(
    "damage",
    [
        {"root_certificate": ROOT.chain[0][:100]},
        {"guest": replace(GOOD, key=GOOD.key.replace(*KEY_TYPES))},
        {"guest": replace(GOOD, chain=())},
        {"brokers": {"cloudlet-1": "a..b"}},
    ],
    ids=["root", "key", "chain", "broker"],
)
def test_a_token_that_cannot_be_used_is_refused_though_its_check_digits_hold(tmp_path, damage):
    invitation, path = Invitation("van-1", "vehicle", bytes(32), 1e10), tmp_path / "token"
    token = Token(1, bytes(32), ROOT.chain[0], {}, GOOD, invitation, b"", None, None)
    path.write_bytes(token.text())
    assert read_token(path) == token
    path.write_bytes(replace(token, **damage).text())
    with pytest.raises(InputError, match="cannot read the token"):
        read_token(path)
