import asyncio

from firmware_sim.stage import open_stage
from tests.support.federation import NOON


async def test_a_shell_stops_when_told_even_as_its_broker_dies(founding, mosquitto, tmp_path):
    """A cancellation that meets a connection error must not be taken for one more outage."""
    for head_start in range(12):
        async with open_stage(founding, mosquitto.start(), tmp_path, NOON) as stage:
            stage.start_cloudlet("cloudlet-1")
            await stage.connect()
            mosquitto.kill()
            for _ in range(head_start):
                await asyncio.sleep(0)
            stopping = asyncio.create_task(stage.stop("cloudlet-1"))
            _, hung = await asyncio.wait([stopping], timeout=20)
            stopping.cancel()
            assert not hung, head_start
