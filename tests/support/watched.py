"""A real cloudlet core behind its page, fed by hand. It runs in a thread, as Playwright blocks."""

import asyncio
import json
import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from cloudlet.page.api import operator_page
from common.ledger.messages import Heartbeat
from common.network import Access
from common.shell import Shell
from common.storage import open_storage
from common.web.app import application
from common.web.serving import serving


def loopback_listener(port=0):
    return socket.create_server(("127.0.0.1", port))


class Watched:
    def __init__(self, bench, folder):
        self.bench, self.faults, self.url = bench, [], None
        self._folder, self._port = folder, 0
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def do(self, change):
        """On the cloudlet's own loop."""

        async def run():
            return change()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def fetch(self, path):
        try:
            with self._opener.open(f"{self.url}{path}", timeout=90) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read()

    def ask(self, path):
        status, body = self.fetch(f"api/{path}")
        assert status == 200, body
        return json.loads(body)

    async def _serve(self, listener, is_up, stop):
        bench = self.bench
        path = self._folder / "state.sqlite"
        with open_storage(path, bench.federation.id, bench.member) as storage:
            shell = Shell(bench.core, storage, Access({}, 60), lambda: bench.now)
            app = application(shell, operator_page(shell), None, self.faults.append)
            async with serving(app, listener):
                is_up.set()
                await stop.wait()

    @contextmanager
    def running(self):
        """On the same port each time."""
        self._loop, is_up, stop = asyncio.new_event_loop(), threading.Event(), asyncio.Event()
        with loopback_listener(self._port) as listener:
            self._port = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self._port}/"
            serve = self._serve(listener, is_up, stop)
            thread = threading.Thread(target=self._loop.run_until_complete, args=[serve])
            thread.start()
            try:
                assert is_up.wait(90)
                yield self
            finally:
                self._loop.call_soon_threadsafe(stop.set)
                thread.join()
                self._loop.close()
        assert self.faults == []


def beat(bench, *peers):
    chain = bench.core.chain
    for peer in peers:
        bench.receive(peer, Heartbeat(chain.height, chain.head.header.hash))
