"""The operator's page and its API. Nothing here changes anything."""

from pathlib import Path

from aiohttp import web

from common.control import Status
from common.shell import Shell
from common.web.app import Page, json_response


def operator_page(shell: Shell) -> Page:
    async def status(_: web.Request) -> web.Response:
        return json_response(shell.handle(Status()))

    return Page(Path(__file__).with_name("static"), [web.get("/api/status", status)])
