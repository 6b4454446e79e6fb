"""A station's `[inputs]`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from common.brokers import Broker, is_loopback
from common.endpoints import listening_at, require_safe_url
from common.site import Name, Record


class PumpsInput(Record, frozen=True):
    token_file: Path
    listen: str = "127.0.0.1:8090"
    # A key and its certificate chain, in PEM.
    tls_file: Path | None = None

    def __post_init__(self) -> None:
        if not is_loopback(self.address.host) and self.tls_file is None:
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
        require_safe_url("versions_url", self.versions_url, "https://example.org/ocpi/versions")


class SiteInputs(Record, frozen=True, omit_defaults=True):
    pumps: PumpsInput | None = None
    price_file: Path | None = None
    ocpi: OcpiInput | None = None

    def __post_init__(self) -> None:
        if self.ocpi is not None and self.price_file is not None:
            raise ValueError("`ocpi` and `price_file` would both set the prices; keep one")
