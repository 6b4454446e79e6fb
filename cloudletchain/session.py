"""A command's short conversation with the cloudlets, by whichever broker answers."""

import asyncio
import secrets
import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import aiomqtt
import msgspec

from common import mqtt, wire
from common.brokers import Broker
from common.errors import BadMessageError, InputError
from common.federation import Federation
from common.identity import Identity
from common.messages import Message
from common.tasks import race

KEEPALIVE_S = 10
# For each broker in turn, as one may pass on only its own cloudlet's lies. It doubles each time.
FIRST_PATIENCE_S = 4.0
RETRY_S = 0.2


@dataclass(frozen=True)
class Question:
    """Asked again and again until a reply `is_done`. Replies have to prove themselves, or be
    signed by one of the `signers`, and `is_done` is then given them as Signed."""

    requests: Callable[[], Iterable[Message]]
    every_s: float
    reply_kind: type[Message]
    reply_address: str
    is_done: Callable[[Any], bool]
    signers: Federation | None = None


@dataclass(frozen=True)
class Session:
    federation_id: str
    identity: Identity
    brokers: list[Broker]
    tls: ssl.SSLContext
    timeout_s: float

    async def ask(self, question: Question) -> bool:
        """False if it is not done in time."""
        failures: dict[Broker, str] = {}
        if await race(self._try_each(question, failures), asyncio.sleep(self.timeout_s)) == 0:
            return True
        if len(failures) == len(self.brokers):
            broker, cause = next(iter(failures.items()))
            raise InputError(f"no broker can be reached. At {broker}: {cause}")
        return False

    async def _try_each(self, question: Question, failures: dict[Broker, str]) -> None:
        patience_s = dict.fromkeys(self.brokers, FIRST_PATIENCE_S)
        for broker in cycle(secrets.SystemRandom().sample(self.brokers, len(self.brokers))):
            try:
                async with mqtt.connection(
                    broker, self.identity.id, self.tls, KEEPALIVE_S
                ) as client:
                    failures.pop(broker, None)
                    asking = (_listen(client, question), self._keep_asking(client, question))
                    if await race(*asking, asyncio.sleep(patience_s[broker])) == 0:
                        return
                    patience_s[broker] *= 2
            except aiomqtt.MqttError as error:
                failures[broker] = str(error)
                await asyncio.sleep(RETRY_S / len(self.brokers))

    async def _keep_asking(self, client: aiomqtt.Client, question: Question) -> None:
        # Here, so that a broker that stalls over it gets no more patience than for anything else.
        replies = wire.topic(self.federation_id, question.reply_kind, question.reply_address)
        await client.subscribe(replies, 1)
        while True:
            for request in question.requests():
                address, body = request.address(self.identity.id), msgspec.msgpack.encode(request)
                topic, now_us = (
                    wire.topic(self.federation_id, type(request), address),
                    time.time_ns() // 1000,
                )
                await client.publish(
                    topic, wire.sign(self.federation_id, self.identity, topic, body, now_us), 1
                )
            await asyncio.sleep(question.every_s)


async def _listen(client: aiomqtt.Client, question: Question) -> None:
    async for message in client.messages:
        with suppress(BadMessageError):
            kind, payload = question.reply_kind, message.payload
            if question.signers is None:
                reply: object = wire.unpack(kind, payload)[1]
            else:
                reply = wire.verify(question.signers, kind, payload)
            if question.is_done(reply):
                return
