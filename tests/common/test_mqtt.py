import asyncio
import signal

import pytest

from common import mqtt


@pytest.mark.parametrize("call", ["subscribe", "unsubscribe"])
async def test_the_answer_to_a_cancelled_call_is_no_error(mosquitto, caplog, call):
    async with mqtt.connection(mosquitto.start(), "van-1", None, 60) as client:
        mosquitto.process.send_signal(signal.SIGSTOP)
        given_up = asyncio.create_task(getattr(client, call)("first"))
        await asyncio.sleep(0)
        given_up.cancel()
        await asyncio.wait([given_up])
        mosquitto.process.send_signal(signal.SIGCONT)
        # Answers come in order, so the first has been heard once this one has.
        await client.subscribe("second")
    assert given_up.cancelled()
    assert caplog.records == []
