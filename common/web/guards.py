"""Who may be answered.

A browser sends requests to loopback on behalf of any page that it has open. So a request has to
name a loopback host, which a rebound DNS name does not, or else carry the token; and it must not
come from another page.
"""

import hmac
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web

from common.brokers import is_loopback

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Not `no-referrer`, under which a browser may give our own Origin as "null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def carries_token(request: web.Request, token: bytes) -> bool:
    """As a bearer token, or as the password of any user, which a browser asks for by itself."""
    header = request.headers.get("Authorization", "")
    scheme, _, given = header.partition(" ")
    if scheme.lower() != "bearer":
        try:
            given = BasicAuth.decode(header).password
        except ValueError:
            return False
    return hmac.compare_digest(given.strip().encode(errors="replace"), token)


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _is_from_another_page(request: web.Request) -> bool:
    headers = request.headers
    # Whatever the scheme, as a proxy in front may have taken TLS off.
    if "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host"):
        return True
    # A link may lead to the page itself: whoever linked to it sees nothing of it.
    is_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none") and not is_link


def require_welcome(request: web.Request, token: bytes | None) -> None:
    if token is None and not _names_loopback(request.headers.get("Host", "")):
        raise web.HTTPMisdirectedRequest(text="only a loopback name is served without a token")
    if _is_from_another_page(request):
        raise web.HTTPForbidden(text="requests from other pages are refused")
    if token is not None and not carries_token(request, token):
        raise web.HTTPUnauthorized(
            text="give the token as the password, or as `Authorization: Bearer TOKEN`",
            headers={"WWW-Authenticate": 'Basic realm="CloudletChain"'},
        )
    # No browser sends this type to another origin without asking first, and we never agree.
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send `Content-Type: application/json`")
