import asyncio

from cloudletchain import session
from common.brokers import Broker
from common.identity import Identity
from common.ledger.messages import BlocksReply

CONNACK = bytes([0x20, 2, 0, 0])


async def test_a_broker_that_stalls_over_the_subscription_is_left_as_soon_as_any(monkeypatch):
    monkeypatch.setattr(session, "FIRST_PATIENCE_S", 0.01)
    monkeypatch.setattr(session, "KEEPALIVE_S", 600)
    left = asyncio.Event()

    async def stall(reader, writer):
        server.close()
        await reader.read(1)
        writer.write(CONNACK)
        await reader.read()
        writer.close()
        left.set()

    async with await asyncio.start_server(stall, "127.0.0.1", 0) as server:
        broker = Broker(*server.sockets[0].getsockname(), uses_tls=False)
        asking = session.Session("0" * 64, Identity.generate("operator"), [broker], None, 600)
        question = session.Question(tuple, 1.0, BlocksReply, "operator/+", bool)
        task = asyncio.create_task(asking.ask(question))
        try:
            async with asyncio.timeout(30):
                await left.wait()
            assert not task.done()
        finally:
            task.cancel()
            await asyncio.wait([task])
