"""A bare MQTT round trip, with the product's client library and settings, and nothing else."""

import time

from benchmarks.scale.district import CLOUDLET, District
from common import mqtt
from common.ledger.messages import SyncReply, SyncRequest
from tests.support.town import TIMEOUT_S


def connect(district: District, member: str):
    tls = mqtt.tls_context(district.federation.root_certificate, district.credential(member))
    return mqtt.connection(district.broker, member, tls, TIMEOUT_S)


async def retained(district: District, topic: str) -> bytes:
    async with connect(district, "bare") as client:
        await client.subscribe(topic)
        return (await anext(client.messages)).payload


async def round_trips_s(district: District, reply: bytes, count: int) -> list[float]:
    """One client asks and another sends `reply`, both at QoS 1."""
    seconds = []
    # The access list allows these, and no daemon listens to them.
    request = district.topic(SyncRequest, "bare/bare")
    answer = district.topic(SyncReply, f"bare/{CLOUDLET}")
    async with connect(district, "bare") as asker, connect(district, CLOUDLET) as answerer:
        await answerer.subscribe(request, 1)
        await asker.subscribe(answer, 1)
        for _ in range(count):
            started = time.perf_counter()
            await asker.publish(request, b"?", 1)
            await anext(answerer.messages)
            await answerer.publish(answer, reply, 1)
            received = await anext(asker.messages)
            seconds.append(time.perf_counter() - started)
            assert received.payload == reply
    return seconds
