"""Bare MQTT clients with a member's certificate, to see what a town's broker lets through."""

import asyncio
import secrets
import time

from common import mqtt, pki
from common.config import load_credential
from tests.support.town import TIMEOUT_S


def credential_of(daemon):
    return load_credential(daemon.folder / "certificate.pem")


def certified(town, member, *, host=None, lifetime_s=3600):
    """A new credential, straight from the operator's root."""
    root = load_credential(town.operator.with_name("root-key.pem"))
    return pki.make_credential(root, member, host=host, now=time.time(), lifetime_s=lifetime_s)


def connect(town, credential, broker=None):
    """By default, to the town's first broker."""
    tls = mqtt.tls_context(town.federation.root_certificate, credential)
    return mqtt.connection(broker or next(iter(town.brokers.values())), "test", tls, TIMEOUT_S)


def topic(town, name):
    return f"cloudletchain/{town.federation.id[:16]}/{name}"


async def delivered(town, writes, reader, fence):
    """Which `(client, topic)` of `writes` reach `reader`, by topic.

    `fence` is a write that does. It goes last, so nothing is left to wait for once it has come.
    """
    mark, arrived = secrets.token_bytes(16), []
    for client, name in (*writes, fence):
        await reader.subscribe(topic(town, name), 1)
        await client.publish(topic(town, name), mark, 1)
    async with asyncio.timeout(TIMEOUT_S):
        while fence[1] not in arrived:
            if (message := await anext(reader.messages)).payload == mark:
                arrived.append(message.topic.value.split("/", 2)[2])
    return arrived[:-1]
