"""Messages of every kind, signed by their real senders, into cores that are waiting for them."""

from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from agent.inputs.events import ClaimStation, Recommend
from common import packed_offers, wire
from common.errors import BadMessageError, InputError
from common.messages import Offer, ZoneList
from common.packed_offers import pack
from tests.fuzz.cores import founding, require_sound
from tests.fuzz.forms import as_bytes, as_msgpack
from tests.fuzz.recording import READING, recording
from tests.fuzz.target import Decoder
from tests.fuzz.templates import Template

WORDS = (
    *("zone-1", "zone-9", "cloudlet-1", "cloudlet-4", "station-1", "station-3", "vehicle-2", "any"),
    *("operator", "guest", "prevote", "precommit", "e10", "ccs2", "UTC", "Asia/Kathmandu"),
)
SCENES = recording().scenes
_HEARD = {
    (kind, member.partition("-")[0])
    for member, bench in recording().benches.items()
    for kind in bench.core._handlers
}
# A list has the handler of a reply, whose fields include its own.
_UNSEEN = _HEARD - SCENES.keys() - {(ZoneList.KIND, "vehicle")}
assert not _UNSEEN, f"the recording has to send these too: {_UNSEEN}"


def _sign(kind, sender, body, at_us):
    federation_id = founding().federation.id
    try:
        address = msgspec.msgpack.decode(body, type=kind).address(sender)
    except Exception:
        # What this raises is for the core to meet.
        address = "x"
    topic = wire.topic(federation_id, kind, address)
    return topic, wire.sign(federation_id, founding().identities[sender], topic, body, at_us)


def _deliver(scene, topic, payload):
    bench = scene.bench()
    dropped, federation = bench.core.dropped.total(), bench.federation
    bench.deliver(topic, payload)
    is_dropped = bench.core.dropped.total() > dropped
    # Nothing short of a quorum changes it.
    assert bench.federation.digest in {federation.digest, *recording().states}
    if scene.kind.READERS == ("vehicle",):
        ranked = bench.handle(Recommend(reading=READING))
        msgspec.json.encode(ranked)
        for entry in ranked.ranked[:1]:
            with suppress(InputError):
                bench.handle(ClaimStation(station=entry.station_id))
    require_sound(bench)
    if is_dropped:
        raise BadMessageError("malformed", "it was dropped")


def _deliver_body(scene, body):
    _deliver(scene, *_sign(scene.kind, scene.envelope.sender, body, scene.envelope.sent_at_us))


def check_message(scene, template, content, _):
    _deliver_body(scene, template.fill(content))


def check_listed_offer(content, _):
    """A station's own words reach a car inside a cloudlet's list."""
    offer, scene = SCENES["offer", "cloudlet"].envelope, SCENES["list-reply", "vehicle"]
    _, signed = _sign(Offer, offer.sender, content, scene.envelope.sent_at_us)
    reply = replace(
        msgspec.msgpack.decode(scene.envelope.body, type=scene.kind), offers=pack([signed])
    )
    _deliver_body(scene, msgspec.msgpack.encode(reply))


def check_packed_offers(content, _):
    replaced = [SCENES["offer", "cloudlet"].envelope.body]
    offers = packed_offers.unpack(content, replaced)
    assert packed_offers.unpack(packed_offers.pack(offers, replaced), replaced) == offers


def check_envelope(content, _):
    wire.verify(founding().federation, SCENES["blocks", "cloudlet"].kind, content)


def _decoder_for(scene):
    template = Template(scene.envelope.body)
    return Decoder(partial(check_message, scene, template), as_msgpack, [template.seed])


DECODERS = [
    Decoder(
        check_envelope, as_bytes, [msgspec.msgpack.encode(SCENES["blocks", "cloudlet"].envelope)]
    ),
    Decoder(check_packed_offers, as_bytes, [packed_offers.pack([b"an offer" * 9, b"another"])]),
    Decoder(check_listed_offer, as_msgpack, [SCENES["offer", "cloudlet"].envelope.body]),
    *(_decoder_for(SCENES[key]) for key in sorted(SCENES)),
]
