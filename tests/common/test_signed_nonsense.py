"""Whatever a member signs, of any kind and shape that decodes, the daemon goes on."""

import time
from itertools import product

import msgspec
import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from common import pki, wire
from common.kinds import MESSAGE_KINDS
from common.ledger.messages import Admission, Application
from common.ledger.transactions import Transaction
from tests.support.ledger import Ledger

SENDERS = {"cloudlet": "cloudlet-2", "station": "station-2", "operator": "operator"}
WORDS = ["zone-1", "zone-9", "cloudlet-1", "station-1", "vehicle-01", "any", "UTC"]


def sized(shape, usual):
    low, high = shape.min_length or 0, shape.max_length or 10_000
    return st.sampled_from([size for size in (low, *usual) if low <= size <= high])


def values(shape):
    """Within the declared bounds, so that most get past decoding to a handler."""
    match shape:
        case inspect.StructType():
            fields = st.fixed_dictionaries({each.name: values(each.type) for each in shape.fields})
            return fields.map(lambda each: list(each.values())) if shape.array_like else fields
        case inspect.UnionType():
            return st.one_of(*map(values, shape.types))
        case inspect.VarTupleType():
            return st.lists(values(shape.item_type), min_size=shape.min_length or 0, max_size=2)
        case inspect.DictType():
            return st.dictionaries(values(shape.key_type), values(shape.value_type), max_size=3)
        case inspect.BytesType():
            return sized(shape, (1, 32, 64, 960, 5120)).map(lambda size: b"\7" * size)
        case inspect.StrType():
            return st.sampled_from(["a" * 32] if "{32}" in (shape.pattern or "") else WORDS)
        case inspect.LiteralType():
            return st.sampled_from(shape.values)
    numbers = st.sampled_from([0, 1, 2, 3, 2**31 - 1, 2**53 - 1])
    simple = {inspect.BoolType: st.booleans(), inspect.NoneType: st.none()}
    return simple.get(type(shape), numbers)


BODIES = {kind: values(inspect.type_info(kind)) for kind in MESSAGE_KINDS.values()}
HEARD = [
    (kind, member)
    for kind in BODIES
    for member in ("cloudlet-1", "station-1", "vehicle-01")
    if member.split("-")[0] in kind.READERS
]


@settings(max_examples=500)
@given(st.data(), st.sampled_from(HEARD))
def test_no_signed_nonsense_stops_a_daemon(founding, data, heard):
    (kind, member), ledger = heard, Ledger(founding)
    ledger.open_round(0)
    bench, sender = ledger.bench(member), SENDERS.get(kind.SENDERS[0], "vehicle-02")
    body, federation_id = msgspec.msgpack.encode(data.draw(BODIES[kind])), founding.federation.id
    try:
        address = msgspec.msgpack.decode(body, type=kind).address(sender)
    except msgspec.ValidationError:
        address = None
    topic = wire.topic(federation_id, kind, address or "x")
    at_us = int(bench.now * 1e6) + 1
    bench.deliver(topic, wire.sign(federation_id, founding.identities[sender], topic, body, at_us))
    bench.wait(2)
    bench.tick()
    assert bench.core.dropped.total() >= (address is None)
    assert bench.federation.digest == ledger.federation.digest


def test_a_guests_deeply_nested_transaction_is_refused(ledger):
    nested = Transaction(b"\x81\xa1x" + b"\x91" * 3500 + b"\0")
    cloudlet = ledger.bench("cloudlet-1")
    cloudlet.receive("vehicle-01", Application("0" * 32, "van-1", nested, bytes(33), b""))
    assert [each.refusal for each in cloudlet.take(Admission)] == ["a transaction does not decode"]


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_a_certificate_with_any_byte_changed_is_invalid_and_raises_nothing(founding):
    now, root = time.time(), founding.federation.root_certificate
    good = pki.make_credential(founding.root, "van-1", now=now, lifetime_s=60)
    assert good.is_valid(root, "van-1", None, now)
    (der,) = good.chain
    for at, flip in product(range(len(der)), (1, 0x10, 0x80)):
        changed = der[:at] + bytes([der[at] ^ flip]) + der[at + 1 :]
        # The library lets this one pass: the count of unused bits before the signature.
        if at != len(der) - len(x509.load_der_x509_certificate(der).signature) - 1:
            assert not pki.Credential(good.key, (changed,)).is_valid(root, "van-1", None, now), at
