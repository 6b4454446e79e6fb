"""A charge-point operator's OCPI server, on loopback."""

import base64
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.common.ocpi.documents import stamp

TOKEN = "credentials-token-c"
PAGE_SIZE = 2


def answer(data, status_code=1000, **options):
    envelope = {"data": data, "status_code": status_code, "timestamp": stamp(0)}
    return web.json_response(envelope | {"status_message": f"for {TOKEN}"}, **options)


class Operator:
    def __init__(self, location, tariffs):
        self.location, self.lists = location, {"tariffs": tariffs, "sessions": []}
        self.requests = []
        # By the first part of a path, a handler that answers in its place.
        self.faults = {}

    async def handle(self, request):
        self.requests.append(request.rel_url)
        if request.headers["Authorization"] != f"Token {base64.b64encode(TOKEN.encode()).decode()}":
            raise web.HTTPUnauthorized
        if not (request.headers.get("X-Request-ID") and request.headers.get("X-Correlation-ID")):
            return answer(None, 2001)
        _, module, *rest = request.rel_url.parts
        if module in self.faults:
            return await self.faults[module](request)
        root = request.url.origin()
        if module == "versions":
            return answer([{"version": v, "url": str(root / v)} for v in ("2.1.1", "2.2.1")])
        if module == "2.2.1":
            endpoints = [
                {"identifier": name, "role": role, "url": f"{root}/{prefix}{name}/"}
                for name in ("locations", *self.lists)
                for role, prefix in (("SENDER", ""), ("RECEIVER", "emsp/"))
            ]
            return answer({"version": "2.2.1", "endpoints": endpoints})
        if module == "locations":
            return answer(self.location) if rest == [self.location["id"]] else answer(None, 2003)
        return self.page(request, module)

    def page(self, request, module):
        since, offset = request.query.get("date_from", ""), int(request.query.get("offset", 0))
        if module == "sessions" and not since:
            return answer(None, 2001)
        changed = [each for each in self.lists[module] if each["last_updated"] >= since]
        link = f'<{request.url.update_query(offset=offset + PAGE_SIZE)}>; rel="next"'
        headers = {"Link": link} if offset + PAGE_SIZE < len(changed) else {}
        return answer(changed[offset : offset + PAGE_SIZE], headers=headers)

    @asynccontextmanager
    async def serving(self, **options):
        app = web.Application()
        app.router.add_get("/{path:.*}", self.handle)
        server = TestServer(app, host="127.0.0.1")
        await server.start_server(**options)
        self.url = str(server.make_url("/versions"))
        try:
            yield self
        finally:
            await server.close()
