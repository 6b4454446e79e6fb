"""The embedded broker, for the demo, `fit` and tests. It listens on loopback only."""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.session import Session
from paho.mqtt.matcher import MQTTMatcher

from common import brokers

LOOPBACK = "127.0.0.1"

Subscribers = list[tuple[Session, int]]


class _Subscriptions(dict[str, Subscribers]):
    """amqtt's table of subscribers by filter, with a prefix tree beside it."""

    def __init__(self) -> None:
        self.tree: Any = MQTTMatcher()  # type: ignore[no-untyped-call]

    def __setitem__(self, topic_filter: str, subscribers: Subscribers) -> None:
        super().__setitem__(topic_filter, subscribers)
        self.tree[topic_filter] = subscribers

    def __delitem__(self, topic_filter: str) -> None:
        super().__delitem__(topic_filter)
        del self.tree[topic_filter]

    def __repr__(self) -> str:
        # amqtt takes this after every subscription.
        return f"<{len(self)} filters>"


class _Broker(Broker):  # type: ignore[misc]
    """amqtt 0.12 tries every filter on every message, and formats a log line for each try."""

    def __init__(self, config: dict[str, object]) -> None:
        super().__init__(config)
        self._subscriptions = _Subscriptions()

    async def _run_broadcast(self, running_tasks: deque[asyncio.Task[object]]) -> None:
        message = await self._broadcast_queue.get()
        topic, payload = message["topic"], message["data"]
        for subscribers in self._subscriptions.tree.iter_match(topic):
            for session, qos in subscribers:
                # Every client is anonymous, so nothing is held for one that is away.
                handler = self._get_handler(session)
                if handler and session.transitions.state == "connected":
                    sending = handler.mqtt_publish(topic, payload, message.get("qos", qos), False)
                    running_tasks.append(asyncio.create_task(sending))

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        (topic_filter, qos), handler = subscription, self._get_handler(session)
        # amqtt hands a new client what is retained for everybody's subscriptions.
        is_own = any(each is session for each, _ in self._subscriptions.get(topic_filter, ()))
        if not (is_own and handler):
            return
        prefix = topic_filter.partition("+")[0].removesuffix("#").removesuffix("/")
        sendings = [
            handler.mqtt_publish(topic, retained.data, min(qos, retained.qos or qos), True)
            for topic, retained in self._retained_messages.items()
            if topic.startswith(prefix) and self._matches(topic, topic_filter)
        ]
        await asyncio.gather(*sendings, return_exceptions=True)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@asynccontextmanager
async def embedded_broker() -> AsyncIterator[brokers.Broker]:
    # It logs a warning for every ordinary disconnection.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = free_port()
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await broker.start()
    try:
        yield brokers.Broker(LOOPBACK, port, uses_tls=False)
    finally:
        await broker.shutdown()
