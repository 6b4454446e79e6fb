"""OCPI's transport, for a party that only reads.

The token goes to the origin of the configured URL and nowhere else, whatever an answer names. No
error quotes an answer, since that could hold the token or a card's id.
"""

import base64
import ssl
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Generic, TypeVar
from urllib.parse import quote

import aiohttp
from msgspec import Raw, Struct
from yarl import URL

from agent.inputs.site.config import OcpiInput
from common.errors import InputError
from common.ocpi.objects import Location, load
from common.token_files import read_token

T = TypeVar("T")

VERSION = "2.2.1"
TIMEOUT_S = 30.0
MAX_ANSWER_BYTES = 4 * 2**20
PAGE_SIZE = 100
MAX_PAGES = 500

_HTTP_HINTS = {401: ": the token is refused", 403: ": the token is refused", 404: ": not found"}
_OCPI_HINTS = {2001: ": invalid parameters", 2003: ": unknown location", 3000: ": server error"}


class TooManyPagesError(InputError):
    pass


class Verdict(Struct):
    status_code: int


class Answer(Struct, Generic[T]):
    data: T | None = None


class Version(Struct):
    version: str
    url: str


class Endpoint(Struct):
    identifier: str
    url: str
    role: str = "SENDER"


class VersionDetails(Struct):
    endpoints: tuple[Endpoint, ...]


def _tls_context(config: OcpiInput) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise InputError(f"{config.ca_file}: no certificate is read from it: {error}") from None


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


class OcpiClient:
    """Every fault of the operator's, or of the network, is an InputError."""

    def __init__(self, config: OcpiInput) -> None:
        # The address of each module that the operator serves.
        self.modules: dict[str, str] = {}
        self._config = config
        token = base64.b64encode(read_token(config.token_file)).decode()
        connector = aiohttp.TCPConnector(ssl=_tls_context(config))
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers={"Authorization": f"Token {token}"},
            timeout=aiohttp.ClientTimeout(TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def discover(self) -> None:
        versions, _ = await self._get("versions", self._config.versions_url, Answer[list[Version]])
        url = next((each.url for each in versions or () if each.version == VERSION), None)
        if url is None:
            raise InputError(f"the operator does not offer OCPI {VERSION}")
        details, _ = await self._get("version details", url, Answer[VersionDetails])
        endpoints = details.endpoints if details else ()
        modules = {each.identifier: each.url for each in endpoints if each.role == "SENDER"}
        if "locations" not in modules:
            raise InputError("the operator sends no Locations to this token")
        self.modules = modules

    async def location(self) -> Location:
        url = self._own("locations", self.modules["locations"])
        url = url.joinpath(quote(self._config.location_id, safe=""), encoded=True)
        location, _ = await self._get("locations", url, Answer[Location])
        if location is None:
            raise InputError("locations: the answer holds no Location")
        return location

    async def objects(self, module: str, since: float | None) -> AsyncIterator[Raw]:
        """Undecoded, so that a bad one spoils no other. None if the module is not served."""
        if module not in self.modules:
            return
        # No `date_to`: an object that changed meanwhile would leave the list, and shift its pages.
        url = self._own(module, self.modules[module]).update_query(limit=PAGE_SIZE)
        if since is not None:
            url = url.update_query(date_from=f"{datetime.fromtimestamp(since, UTC):%FT%TZ}")
        for _ in range(MAX_PAGES):
            page, following = await self._get(module, url, Answer[list[Raw]])
            for each in page or ():
                yield each
            if following is None or not page:
                return
            url = following
        raise TooManyPagesError(f"{module}: more than the limit of {MAX_PAGES} pages")

    def _own(self, what: str, address: str | URL) -> URL:
        try:
            if _origin(url := URL(address)) == _origin(URL(self._config.versions_url)):
                return url
        except ValueError:
            raise InputError(f"{what}: its address is not a URL") from None
        raise InputError(f"{what}: not on the origin of `versions_url`, so the token is not sent")

    async def _get(
        self, what: str, address: str | URL, kind: type[Answer[T]]
    ) -> tuple[T | None, URL | None]:
        """The answer's data, and the address of its next page."""
        url = self._own(what, address)
        try:
            body, following = await self._fetch(url)
            if not 1000 <= (code := load(body, Verdict).status_code) < 2000:
                raise InputError(f"OCPI status {code}{_OCPI_HINTS.get(code, '')}")
            return load(body, kind).data, following
        except TimeoutError:
            cause = f"no answer in {TIMEOUT_S:g} s"
        except (InputError, aiohttp.ClientConnectorError) as error:
            cause = str(error)
        except (aiohttp.ClientError, ValueError) as error:
            cause = f"the exchange broke down ({type(error).__name__})"
        raise InputError(f"{what}: {cause}")

    async def _fetch(self, url: URL) -> tuple[bytes, URL | None]:
        ids = dict.fromkeys(("X-Request-ID", "X-Correlation-ID"), str(uuid.uuid4()))
        async with self._session.get(url, headers=ids, allow_redirects=False) as reply:
            if reply.status != 200:
                raise InputError(f"HTTP {reply.status}{_HTTP_HINTS.get(reply.status, '')}")
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise InputError(f"larger than the limit of {MAX_ANSWER_BYTES >> 20} MiB")
            following = reply.links.get("next")
            return bytes(body), URL(following["url"]) if following else None
