"""Where a broker is. An address is `host:port`, or `mqtt://host:port` for plain TCP on loopback."""

import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from common.site import Record

TLS_PORT = 8883
# Hosts go into certificates and a broker's config, so they hold nothing that needs quoting.
_SPELLING = r"\A(mqtts?://)?([0-9A-Za-z][0-9A-Za-z.-]{0,252}|\[[0-9A-Fa-f:]{2,45}\])(:\d{1,5})?\Z"
Address = Annotated[str, Meta(pattern=_SPELLING)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Broker(Record, frozen=True):
    host: str
    port: int
    uses_tls: bool = True

    def __post_init__(self) -> None:
        if not self.uses_tls and not is_loopback(self.host):
            raise ValueError(f"{self.host} is not on loopback, so plain TCP is refused")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'' if self.uses_tls else 'mqtt://'}{host}:{self.port}"

    @classmethod
    def at(cls, address: str) -> "Broker":
        """Raises ValueError."""
        if not re.match(_SPELLING, address):
            raise ValueError("an address is HOST or HOST:PORT")
        parts = urlsplit(address if "://" in address else f"mqtts://{address}")
        host = parts.hostname or ""
        if parts.port == 0 or not all(0 < len(label) < 64 for label in host.split(".")):
            raise ValueError(f"{address} is not a host and port")
        return cls(host, parts.port or TLS_PORT, parts.scheme == "mqtts")
