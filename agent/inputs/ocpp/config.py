"""A station's `[ocpp]`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from common.endpoints import listening_at
from common.site import Name, Plug, Record, Site

Number = Annotated[int, Meta(ge=1)]
_BACK_OFFICE = re.compile(
    r"wss?://([0-9A-Za-z][\w-]{0,62}(\.[\w-]{1,63})*\.?|\[[0-9A-Fa-f:.]{2,45}\])(:\d+)?/?", re.ASCII
)


class Connector(Record, frozen=True, omit_defaults=True):
    """Where a charger's connectors belong. A number that is left out stands for all."""

    charger: Name
    bank: Annotated[int, Meta(ge=0)] = 0
    product: Plug | None = None
    # Only 2.0.1 has these, and numbers connectors within each.
    evse: Number | None = None
    connector: Number | None = None


class OcppInput(Record, frozen=True, omit_defaults=True):
    listen: str
    back_office: str
    # Trusted for a wss:// back office, in place of the system's authorities.
    ca_file: Path | None = None
    # With these two, chargers connect over TLS.
    tls_certificate_file: Path | None = None
    tls_key_file: Path | None = None
    # Each takes two files, of which a process may usually open 1,024.
    max_connections: Annotated[int, Meta(ge=1, le=10_000)] = 256
    connectors: tuple[Connector, ...] = ()

    def __post_init__(self) -> None:
        if self.listens_at == self.back_office_at:
            raise ValueError("`back_office` is the address in `listen`")
        if self.ca_file is not None and not self.back_office_uses_tls:
            raise ValueError("`ca_file` needs a `back_office` that starts with wss://")
        if (self.tls_certificate_file is None) != (self.tls_key_file is None):
            raise ValueError("`tls_certificate_file` and `tls_key_file` go together")
        named = [(each.charger, each.evse, each.connector) for each in self.connectors]
        if twice := [each for each in named if named.count(each) > 1]:
            raise ValueError(f"`connectors` has the same connector of {twice[0][0]!r} twice")

    @property
    def listens_at(self) -> tuple[str, int]:
        return listening_at(self.listen)

    @property
    def back_office_uses_tls(self) -> bool:
        return self.back_office.startswith("wss://")

    @property
    def back_office_at(self) -> tuple[str, int]:
        with suppress(ValueError):
            url = urlsplit(self.back_office)
            if _BACK_OFFICE.fullmatch(self.back_office) and url.hostname and url.port != 0:
                return url.hostname, url.port or (443 if self.back_office_uses_tls else 80)
        # It does not quote the address, which may have a password in it.
        raise ValueError(
            "`back_office` is ws://HOST[:PORT] or wss://HOST[:PORT], and no more: "
            "each charger sends its own path and password"
        )

    def require_fit(self, site: Site) -> None:
        """Raises ValueError."""
        if site.kind != "charger":
            raise ValueError("`[ocpp]` is for chargers, and this site sells fuel")
        if len(site.banks) > 1 and not self.connectors:
            raise ValueError("a site of several banks needs `ocpp.connectors`, to tell them apart")
        for each in self.connectors:
            place = f"`ocpp.connectors` puts {each.charger!r} in bank {each.bank}"
            if each.bank >= len(site.banks):
                raise ValueError(f"{place}, but the site has {len(site.banks)}, from 0")
            if each.product not in (None, *(p.name for p in site.banks[each.bank].products)):
                raise ValueError(f"{place}, which does not sell {each.product}")

    def place(
        self, site: Site, charger: str, evse: int | None, connector: int | None
    ) -> Connector | None:
        """The entry that names it most closely. A site of one bank needs none."""
        return max(
            (
                each
                for each in self.connectors
                if each.charger == charger
                and each.evse in (None, evse)
                and each.connector in (None, connector)
            ),
            key=lambda each: (each.evse is not None, each.connector is not None),
            default=Connector(charger) if len(site.banks) == 1 else None,
        )
