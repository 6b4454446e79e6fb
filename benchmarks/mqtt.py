"""A bare MQTT round trip, with the product's client library and settings, and nothing else."""

import socket
import time

import aiomqtt

from common.config import BrokerConfig


def _client(broker: BrokerConfig) -> aiomqtt.Client:
    no_delay = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return aiomqtt.Client(broker.host, broker.port, socket_options=[no_delay])


async def retained(broker: BrokerConfig, topic: str) -> bytes:
    async with _client(broker) as client:
        await client.subscribe(topic)
        return (await anext(client.messages)).payload


async def round_trips_s(broker: BrokerConfig, reply: bytes, count: int) -> list[float]:
    """One client asks and another sends `reply`, both at QoS 1."""
    seconds = []
    async with _client(broker) as asker, _client(broker) as answerer:
        await answerer.subscribe("bare/request", 1)
        await asker.subscribe("bare/reply", 1)
        for _ in range(count):
            started = time.perf_counter()
            await asker.publish("bare/request", b"?", 1)
            await anext(answerer.messages)
            await answerer.publish("bare/reply", reply, 1)
            received = await anext(asker.messages)
            seconds.append(time.perf_counter() - started)
            assert received.payload == reply
    return seconds
