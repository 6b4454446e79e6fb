"""A daemon's `[web]`."""

from pathlib import Path

from common.brokers import is_loopback
from common.endpoints import listening_at
from common.site import Record


class WebConfig(Record, frozen=True):
    listen: str
    # Made if it is missing. With it, every request has to carry the token.
    token_file: Path | None = None
    # A key and its certificate chain, in PEM.
    tls_file: Path | None = None

    def __post_init__(self) -> None:
        host, _ = listening_at(self.listen)
        if not is_loopback(host) and None in (self.token_file, self.tls_file):
            raise ValueError(
                f"{self.listen} is not on loopback, so it needs `token_file` and `tls_file`"
            )

    @property
    def url(self) -> str:
        return f"{'http' if self.tls_file is None else 'https'}://{self.listen}/"
