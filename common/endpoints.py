"""Where a server other than a broker is: `HOST:PORT`, or a URL."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, ValidationError, convert

from common.brokers import Broker, is_loopback

Endpoint = Annotated[str, Meta(pattern=r"\A[^/]+:\d+\Z")]


def split(endpoint: str) -> tuple[str, int]:
    """Raises ValueError."""
    place = Broker.at(endpoint)
    return place.host, place.port


def listening_at(listen: str) -> tuple[str, int]:
    """Raises ValueError, which names the key."""
    try:
        return split(convert(listen, Endpoint))
    except (ValueError, ValidationError):
        raise ValueError("`listen` is HOST:PORT") from None


def require_safe_url(key: str, text: str, example: str) -> None:
    """One that nobody on the way can read, and that may be logged. Raises ValueError."""
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f"`{key}` is a URL such as {example}")
    if url.username is not None:
        raise ValueError(f"`{key}` takes no user or password")
    if url.scheme == "http" and not is_loopback(url.hostname):
        raise ValueError(f"{url.hostname} is not on loopback, so `{key}` needs https")
