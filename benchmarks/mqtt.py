"""A bare MQTT round trip, with the product's client library and settings, and nothing else."""

import time

from tests.support.clients import certified, connect, topic
from tests.support.town import Town


async def retained(town: Town, name: str) -> bytes:
    async with connect(town, certified(town, "van-0")) as client:
        await client.subscribe(topic(town, name))
        return (await anext(client.messages)).payload


async def round_trips_s(town: Town, reply: bytes, count: int) -> list[float]:
    """One client asks and another sends `reply`, both at QoS 1."""
    seconds = []
    # The access list allows these, and no daemon listens to them.
    request, answer = topic(town, "sync-request/bare/bare"), topic(town, "sync/bare/cloudlet-1")
    car, cloudlet = certified(town, "bare"), certified(town, "cloudlet-1")
    async with connect(town, car) as asker, connect(town, cloudlet) as answerer:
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
