import asyncio

import aiomqtt
import pytest

TOPICS = ["a", "a/b", "a/b/c", "a/x/c", "ab", "b"]


async def heard_until_the_end(client):
    topics = []
    async with asyncio.timeout(60):
        async for message in client.messages:
            if message.topic.value == "end":
                break
            topics.append(message.topic.value)
    return sorted(topics)


@pytest.mark.parametrize("is_retained", [False, True], ids=["live", "retained"])
@pytest.mark.parametrize(
    ("topic_filter", "expected"),
    [("a/b", ["a/b"]), ("a/+/c", ["a/b/c", "a/x/c"]), ("a/#", TOPICS[:4]), ("+/b", ["a/b"])],
)
async def test_a_client_hears_what_its_own_filters_match(
    broker, topic_filter, expected, is_retained
):
    async def publish():
        for topic in TOPICS:
            await other.publish(topic, b"x", qos=1, retain=is_retained)

    async with aiomqtt.Client(broker.host, broker.port, timeout=60) as other:
        await other.subscribe([("b", 1), ("end", 1)])
        if is_retained:
            await publish()
            await other.publish("end", qos=1)
            assert await heard_until_the_end(other) == ["b"]
        async with aiomqtt.Client(broker.host, broker.port, timeout=60) as client:
            await client.subscribe("ab/dropped", 1)
            await client.unsubscribe("ab/dropped")
            # The second is taken up only once the first has had its retained messages.
            await client.subscribe(topic_filter, 1)
            await client.subscribe("end", 1)
            if not is_retained:
                await publish()
            for topic in ("ab/dropped", "end"):
                await other.publish(topic, qos=1)
            assert await heard_until_the_end(client) == expected
