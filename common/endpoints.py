"""Where a server other than a broker is: `HOST:PORT`."""

from typing import Annotated

from msgspec import Meta

from common.brokers import Broker

Endpoint = Annotated[str, Meta(pattern=r"\A[^/]+:\d+\Z")]


def split(endpoint: str) -> tuple[str, int]:
    """Raises ValueError."""
    place = Broker.at(endpoint)
    return place.host, place.port
