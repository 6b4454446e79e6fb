import asyncio
import threading

from gmpy2 import mpz

from common import mqtt, wire
from common.messages import ListReply, ListRequest, Upload, UploadStored
from common.storage import Storage
from firmware_sim.stage import open_stage
from tests.support.federation import NOON, signed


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


async def test_lists_are_served_while_the_disk_is_slow_and_no_upload_is_acknowledged(
    founding, mosquitto, tmp_path, monkeypatch
):
    federation, broker = founding.federation, mosquitto.start()
    is_storing, may_finish, commit = threading.Event(), threading.Event(), Storage.commit

    def slow_commit(storage, writes):
        if any(write.table == "uploads" for write in writes):
            is_storing.set()
            assert may_finish.wait(120)
        commit(storage, writes)

    monkeypatch.setattr(Storage, "commit", slow_commit)
    async with (
        open_stage(founding, broker, tmp_path, federation.schedule.opens_at(0)) as stage,
        mqtt.connection(broker, "car", None, 120) as car,
    ):
        cloudlets = [stage.start_cloudlet(each) for each in federation.roster.cloudlet]
        await stage.connect()
        await stage.run_until(
            "a round", lambda: all(c.context.federation.progress.round for c in cloudlets)
        )
        await stage.stop("cloudlet-2", "cloudlet-3", "cloudlet-4")
        for kind in (UploadStored, ListReply):
            await car.subscribe(wire.topic(federation.id, kind, "#"), 1)
        ones = federation.layout.key.encode([mpz(1)] * federation.layout.ciphertext_count)
        request = ListRequest("zone-1", "cloudlet-1", "0" * 32)
        try:
            await car.publish(*signed(founding, "vehicle-01", Upload(0, 1, ones), stage.now), 1)
            assert await asyncio.to_thread(is_storing.wait, 120)
            await car.publish(*signed(founding, "vehicle-02", request, stage.now), 1)
            assert wire.kind_of((await anext(car.messages)).topic.value) == ListReply.KIND
        finally:
            may_finish.set()
        assert wire.kind_of((await anext(car.messages)).topic.value) == UploadStored.KIND
