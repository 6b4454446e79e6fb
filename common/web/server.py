"""Holds a daemon's port, and loads the web framework only once somebody connects.

The framework takes 10 MB and, on a board, a second, which a device that nobody looks at is spared.
"""

import asyncio
import importlib
import socket
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from common.core import Duty
from common.errors import InputError
from common.shell import Shell
from common.token_files import read_or_make_token
from common.web.config import WebConfig
from common.web.listening import listen_at, server_tls

if TYPE_CHECKING:
    from common.web.app import Page

# It imports its page's module itself.
PageFor = Callable[[Shell], "Page"]
LISTEN_AGAIN_S = 5.0


async def _first_visitor(listener: socket.socket) -> None:
    loop, has_come = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, has_come.set)
    try:
        await has_come.wait()
    finally:
        loop.remove_reader(listener)


class WebServer(Duty):
    def __init__(self, shell: Shell, config: WebConfig, page_for: PageFor | None) -> None:
        super().__init__(shell.core.context)
        self._shell = shell
        self._config = config
        self._page_for = page_for
        self._token = None if config.token_file is None else read_or_make_token(config.token_file)
        self._tls = server_tls(config.tls_file)
        self._fault: str | None = None
        # A page asks again every few seconds.
        self._reported: set[str] = set()

    async def _listen(self) -> socket.socket:
        """A port that is taken is no reason to leave cars without lists."""
        while True:
            try:
                listener, self._fault = listen_at(self._config.listen), None
                return listener
            except InputError as error:
                if self._fault is None:
                    self.context.log.warning("%s; change `listen` in [web]", error)
                self._fault = str(error)
            await asyncio.sleep(LISTEN_AGAIN_S)

    def _report(self, fault: Exception) -> None:
        # Not its message, which may quote what was asked.
        place = traceback.extract_tb(fault.__traceback__)[-1]
        what = f"{type(fault).__name__} in {place.filename}:{place.lineno}"
        if what not in self._reported:
            self._reported.add(what)
            self.context.log.error("a web request failed: %s", what)

    async def run(self) -> None:
        """Until cancelled."""
        with await self._listen() as listener:
            self.context.log.info("serving %s", self._config.url)
            await _first_visitor(listener)
            await asyncio.to_thread(importlib.import_module, "aiohttp.web")
            from common.web.app import application
            from common.web.serving import serving

            page = None if self._page_for is None else self._page_for(self._shell)
            app = application(self._shell, page, self._token, self._report)
            async with serving(app, listener, self._tls):
                await asyncio.Event().wait()

    def status(self) -> Mapping[str, object]:
        return {"web": self._fault or self._config.url}
