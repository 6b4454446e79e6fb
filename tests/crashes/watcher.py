"""Subscribes to the broker with the cloudlet's credential, and keeps every upload that passes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from common import wire
from common.messages import Upload
from common.tasks import race
from tests.support.clients import connect, credential_of, topic
from tests.support.processes import eventually


@contextmanager
def watch_uploads(town, cloudlet):
    """Gives a function that returns the uploads so far, repeats included."""
    uploads, is_subscribed, is_over = [], threading.Event(), threading.Event()

    async def listen():
        async with connect(town, credential_of(cloudlet)) as client:
            await client.subscribe(topic(town, f"{Upload.KIND}/+"), 1)
            is_subscribed.set()
            async for message in client.messages:
                uploads.append(wire.unpack(Upload, message.payload)[1])

    async def watch():
        try:
            await race(listen(), asyncio.to_thread(is_over.wait))
        finally:
            is_over.set()

    def seen():
        # A watcher that has lost its connection would let anything pass.
        if watching.done():
            watching.result()
        return list(uploads)

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(asyncio.run, watch())
        try:
            eventually(lambda: seen() or is_subscribed.is_set())
            yield seen
        finally:
            is_over.set()
