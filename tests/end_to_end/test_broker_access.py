"""What a cloudlet's Mosquitto lets in and lets through, on the files that the cloudlet writes."""

import asyncio
import ssl
import time
from contextlib import AsyncExitStack

import aiomqtt
import pytest

from cloudletchain.tokens import read_token
from common import mqtt, pki
from common.brokers import Broker
from common.schedule import DAY_S
from tests.support.clients import certified, connect, credential_of, delivered, topic
from tests.support.processes import eventually
from tests.support.town import STATIONS, TIMEOUT_S, Town

NONCE = "0" * 32


@pytest.fixture(scope="module")
def town():
    with Town("--t-pool-s", 0, cloudlets=2) as town:
        town.start_cloudlets()
        town.join(*(f"--vehicle=van-{number}" for number in (1, 2, 3)), "--stations", STATIONS)
        town.guest = read_token(town.invite("--vehicle", "van-4")["van-4"]).guest
        yield town


@pytest.fixture
async def client_of(town):
    async def client(member):
        if member == "guest":
            credential = town.guest
        else:
            is_operator = member == "operator"
            credential = certified(town, member) if is_operator else credential_of(town[member])
        return await stack.enter_async_context(connect(town, credential))

    async with AsyncExitStack() as stack:
        yield client


async def refusal_of(connection):
    with pytest.raises(aiomqtt.MqttError) as refused:
        async with connection:
            pass
    # A time limit that ran out would prove nothing.
    assert "does not answer" not in str(refused.value)
    return str(refused.value)


async def test_a_client_without_a_certificate_cannot_connect(town):
    tls = ssl.create_default_context(cadata=town.federation.root_certificate)
    assert await refusal_of(mqtt.connection(town.brokers["cloudlet-1"], "van-1", tls, 10))


async def test_a_client_without_tls_cannot_connect(town):
    at = town.brokers["cloudlet-1"]
    assert await refusal_of(mqtt.connection(Broker(at.host, at.port, False), "van-1", None, 10))


async def test_another_federations_certificate_cannot_connect(town):
    now = time.time()
    stranger = pki.make_credential(pki.make_root(now), "van-1", now=now, lifetime_s=DAY_S)
    assert await refusal_of(connect(town, stranger))


async def test_an_expired_token_cannot_connect(town):
    token = read_token(town.invite("--vehicle", "van-5", "--days", 1.01 / DAY_S)["van-5"])
    eventually(lambda: time.time() > token.guest.expires_at + 1)
    assert await refusal_of(connect(town, token.guest))


async def test_a_client_trusts_only_a_broker_of_its_own_federation(town):
    tls = mqtt.tls_context(pki.make_root(time.time()).chain[0], credential_of(town["van-1"]))
    connection = mqtt.connection(town.brokers["cloudlet-1"], "van-1", tls, 10)
    assert "its certificate is not trusted" in await refusal_of(connection)


@pytest.mark.parametrize(
    ("member", "own"),
    [
        ("van-1", ["upload/van-1", "sync-request/any/van-1"]),
        ("station-1", ["offer/zone-1/station-1", "sync-request/any/station-1"]),
        ("guest", ["application/guest"]),
        ("operator", ["submit/operator"]),
        ("cloudlet-2", ["ballot/cloudlet-2", "notice/cloudlet-2", "submit/cloudlet-2"]),
    ],
)
async def test_a_member_writes_only_to_its_own_topics(town, client_of, member, own):
    others = ["upload/van-2", "offer/zone-1/station-2", "sync-request/any/van-2", "upload/guest"]
    others += ["ballot/cloudlet-1", "notice/cloudlet-1", "heartbeat/cloudlet-1"]
    others += [f"heartbeat/{name}" for name in ("van-1", "station-1", "guest", "operator")]
    others += [name for name in ("submit/operator", "application/guest") if name not in own]
    others += [f"application/{NONCE}"]
    writer, reader = await client_of(member), await client_of("cloudlet-1")
    writes = [(writer, name) for name in (*others, *own)]
    assert await delivered(town, writes, reader, (reader, "reminder/cloudlet-1")) == own


@pytest.mark.parametrize(
    ("member", "fence"),
    [
        ("van-1", "sync/van-1/cloudlet-1"),
        ("station-1", "sync/station-1/cloudlet-1"),
        ("guest", f"admission/{NONCE}"),
    ],
)
async def test_a_device_or_guest_reads_nothing_of_anothers(town, client_of, member, fence):
    car, cloudlet, reader = [await client_of(each) for each in ("van-2", "cloudlet-1", member)]
    writes = [(car, "upload/van-2"), (car, "claims/zone-1/cloudlet-1/van-2")]
    names = ["sync/van-2/cloudlet-1", "upload-stored/van-2/cloudlet-1", "shares/cloudlet-1"]
    names += ["blocks/operator/cloudlet-1", "certificate/van-2/cloudlet-1"]
    if member == "guest":
        names += ["notice/cloudlet-1", "changes/zone-1/cloudlet-1", "sync/guest/cloudlet-1"]
    writes += [(cloudlet, name) for name in names]
    await reader.subscribe("#", 1)
    assert await delivered(town, writes, reader, (cloudlet, fence)) == []


async def test_an_oversized_packet_ends_only_its_own_connection(town, client_of):
    car, reader = await client_of("van-1"), await client_of("cloudlet-1")
    await reader.subscribe(topic(town, "upload/van-1"), 1)
    sending = asyncio.create_task(car.publish(topic(town, "upload/van-1"), bytes(9 * 2**20), 1))
    async with asyncio.timeout(TIMEOUT_S):
        with pytest.raises(aiomqtt.MqttError, match="Disconnected"):
            await anext(car.messages)
    sending.cancel()
    await reader.publish(topic(town, "upload/cloudlet-1"), b"", 1)
    again = await client_of("van-1")
    await again.publish(topic(town, "upload/van-1"), b"small", 1)
    assert (await anext(reader.messages)).payload == b"small"


async def test_a_connected_device_that_is_revoked_loses_its_rights(town, client_of):
    car, cloudlet = await client_of("van-3"), await client_of("cloudlet-1")
    write, fence = [(car, "upload/van-3")], (cloudlet, "reminder/cloudlet-1")
    assert await delivered(town, write, cloudlet, fence) == ["upload/van-3"]
    await car.subscribe(topic(town, "sync/van-3/+"), 1)

    town.operate("revoke", "van-3")
    async with asyncio.timeout(TIMEOUT_S):
        while await delivered(town, write, cloudlet, fence):
            pass
    await cloudlet.publish(topic(town, "sync/van-3/cloudlet-1"), b"news", 1)
    # The broker answers this after anything that it had for the car.
    await car.subscribe(topic(town, "notice/+"), 1)
    await car.unsubscribe(topic(town, "notice/+"))
    assert len(car.messages) == 0
    assert (
        await delivered(town, [(await client_of("van-3"), "upload/van-3")], cloudlet, fence) == []
    )
