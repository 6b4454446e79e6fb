"""Connects to every broker, and listens there for the cloudlets' signed word on the time."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import aiomqtt

from common import mqtt, wire
from common.brokers import Broker
from common.config import DaemonConfig
from common.context import Context
from common.errors import BadMessageError
from common.findings import Finding
from common.ledger.messages import Heartbeat, Notice, SyncReply, SyncRequest
from common.members import ANY_CLOUDLET
from common.network import brokers_of
from common.pki import Credential
from common.tasks import race

KEEPALIVE_S = 10
# Past any block, so that the answer holds no blocks for a car to pay for.
BEYOND_THE_HEAD = 2**53 - 1
ASK_EVERY_S = 2.0


@dataclass
class Survey:
    brokers: dict[str, Broker]
    # Why each broker could not be reached.
    failures: dict[str, str] = field(default_factory=dict)
    # By cloudlet: how far its newest heartbeat, and its notice, are dated ahead of our clock.
    heartbeat_leads_s: dict[str, float] = field(default_factory=dict)
    notice_leads_s: dict[str, float] = field(default_factory=dict)


class _Listener:
    """An agent has to ask for heartbeats. A cloudlet overhears those of its peers."""

    def __init__(self, context: Context, survey: Survey, is_cloudlet: bool) -> None:
        self._context = context
        self._survey = survey
        self._is_cloudlet = is_cloudlet
        self._heard = asyncio.Event()
        if not _peers(context):
            self._heard.set()

    def _note(self, kind: type[Heartbeat | Notice], payload: bytes) -> None:
        survey = self._survey
        with suppress(BadMessageError):
            signed = wire.verify(self._context.federation, kind, payload)
            if signed.sender in _peers(self._context):
                leads_s = survey.heartbeat_leads_s if kind is Heartbeat else survey.notice_leads_s
                lead_s = signed.sent_at - time.time()
                leads_s[signed.sender] = max(lead_s, leads_s.get(signed.sender, lead_s))
        if survey.heartbeat_leads_s:
            self._heard.set()

    async def _read(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            kind = wire.kind_of(message.topic.value)
            if kind == SyncReply.KIND:
                with suppress(BadMessageError):
                    for heartbeat in wire.unpack(SyncReply, message.payload)[1].heartbeats:
                        self._note(Heartbeat, heartbeat)
            else:
                self._note(Notice if kind == Notice.KIND else Heartbeat, message.payload)

    async def _ask(self, client: aiomqtt.Client) -> None:
        context = self._context
        await client.subscribe(context.topic(Notice, "+"), 1)
        if self._is_cloudlet:
            await client.subscribe(context.topic(Heartbeat, "+"), 1)
            await self._heard.wait()
            return
        await client.subscribe(context.topic(SyncReply, context.identity.id, "+"), 1)
        held = tuple(model.digest for model in context.federation.progress.models[-1:])
        while True:
            context.now = time.time()
            request = context.pack(SyncRequest(ANY_CLOUDLET, BEYOND_THE_HEAD, held, True))
            await client.publish(request.topic, request.payload, 1)
            await asyncio.sleep(ASK_EVERY_S)

    async def listen(self, client: aiomqtt.Client, wait_s: float) -> None:
        if self._is_cloudlet:
            wait_s += self._context.federation.schedule.tick_s
        await race(self._heard.wait(), asyncio.sleep(wait_s), self._read(client), self._ask(client))


def _peers(context: Context) -> set[str]:
    return context.federation.roster.cloudlet.keys() - {context.identity.id}


async def survey(
    config: DaemonConfig, context: Context, credential: Credential, wait_s: float
) -> Survey:
    found = Survey(brokers_of(context.federation.roster, config.configured_brokers()))
    tls = mqtt.tls_context(context.federation.root_certificate, credential)
    listener = _Listener(context, found, is_cloudlet=config.role == "cloudlet")

    async def visit(name: str, broker: Broker) -> None:
        try:
            async with mqtt.connection(broker, context.identity.id, tls, KEEPALIVE_S) as client:
                await listener.listen(client, wait_s)
        except aiomqtt.MqttError as error:
            found.failures[name] = str(error)

    await asyncio.gather(*(visit(name, broker) for name, broker in found.brokers.items()))
    return found


def _remedy(name: str, cause: str) -> str:
    if "refuses this certificate" in cause:
        return "See the certificate's check, and the clock of the broker's host."
    if "not trusted" in cause:
        return (
            f"See the clock's check, and that [brokers] has the address that {name} enrolled with."
        )
    return f"Check the network, that {name} is running, and that its port is open to this machine."


def check(found: Survey, context: Context, is_running: bool) -> Iterator[Finding]:
    """One broker is enough to work with."""
    me, reached = context.identity.id, found.brokers.keys() - found.failures.keys()
    for name, broker in found.brokers.items():
        subject = f"broker {name}"
        if name in reached:
            yield Finding(subject, "ok", f"{broker} takes the connection")
        elif name == me and not is_running:
            yield Finding(subject, "warning", f"{broker} is down", "It starts with this cloudlet.")
        else:
            cause, is_tolerable = found.failures[name], reached and name != me
            detail, remedy = f"{broker}: {cause}", _remedy(name, cause)
            yield Finding(subject, "warning" if is_tolerable else "failed", detail, remedy)
    if found.heartbeat_leads_s:
        yield Finding("cloudlets", "ok", "they answer this member")
    elif reached and _peers(context):
        remedy = (
            "They may be down. They also ignore a member that is revoked, or whose clock is a "
            "minute out. Check `timedatectl`, and have the operator run `members`."
        )
        yield Finding("cloudlets", "failed", "a broker is reached, but no cloudlet answers", remedy)
