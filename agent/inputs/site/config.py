"""A station's `[inputs]`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, ValidationError, convert

from common.brokers import Broker
from common.endpoints import Endpoint, split
from common.site import Name, Record


def listening_at(listen: str) -> tuple[str, int]:
    """Raises ValueError, which names the key."""
    try:
        return split(convert(listen, Endpoint))
    except (ValueError, ValidationError):
        raise ValueError("`listen` is HOST:PORT") from None


class PumpsInput(Record, frozen=True):
    token_file: Path
    listen: str = "127.0.0.1:8090"
    # A key and its certificate chain, in PEM.
    tls_file: Path | None = None

    def __post_init__(self) -> None:
        if not self.address.is_loopback and self.tls_file is None:
            raise ValueError(f"{self.listen} is not on loopback, so it needs `tls_file`")

    @property
    def address(self) -> Broker:
        return Broker(*listening_at(self.listen))


class OcpiInput(Record, frozen=True):
    versions_url: str
    token_file: Path
    location_id: Name
    poll_s: Annotated[float, Meta(ge=0.05, le=600)] = 60.0
    # For an operator whose certificate the system does not trust.
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        url = urlsplit(self.versions_url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("`versions_url` is a URL such as https://example.org/ocpi/versions")
        if url.username is not None:
            raise ValueError("`versions_url` takes no user or password; use `token_file`")
        if url.scheme == "http" and not Broker(url.hostname, 80).is_loopback:
            raise ValueError(f"{url.hostname} is not on loopback, so `versions_url` needs https")


class SiteInputs(Record, frozen=True, omit_defaults=True):
    pumps: PumpsInput | None = None
    price_file: Path | None = None
    ocpi: OcpiInput | None = None

    def __post_init__(self) -> None:
        if self.ocpi is not None and self.price_file is not None:
            raise ValueError("`ocpi` and `price_file` would both set the prices; keep one")
