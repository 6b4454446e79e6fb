"""A vehicle's `[can]` and `[gps]`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from common.endpoints import Endpoint, split
from common.site import Record

GPSD = "127.0.0.1:2947"
USUAL_BAUD = 9600


class CanInput(Record, frozen=True, kw_only=True):
    dbc_file: Path
    profile: Literal["nissan-leaf", "simulated"] | None = None
    profile_file: Path | None = None
    # Only those of python-can's interfaces that are known not to transmit.
    interface: Literal["socketcan", "slcan", "socketcand"] = "socketcan"
    channel: Annotated[str, Meta(pattern=r"\A[\w/][\w/.:@-]{0,200}\Z")] = "can0"
    bitrate: Annotated[int, Meta(ge=10_000, le=1_000_000)] = 500_000
    server: Endpoint | None = None
    # For a bench, where no other node is there to acknowledge a frame.
    may_acknowledge: bool = False

    def __post_init__(self) -> None:
        if (self.profile is None) == (self.profile_file is None):
            raise ValueError("give either `profile` or `profile_file`")
        if (self.interface == "socketcand") != (self.server is not None):
            raise ValueError('`server` and `interface = "socketcand"` go together')
        if self.server is not None:
            split(self.server)


class GpsInput(Record, frozen=True, kw_only=True):
    """With no source given, it is this machine's gpsd."""

    gpsd: Endpoint | None = None
    nmea_server: Endpoint | None = None
    nmea_device: Path | None = None
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = USUAL_BAUD

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.gpsd, self.nmea_server, self.nmea_device)) > 1:
            raise ValueError("give one of `gpsd`, `nmea_server` and `nmea_device`")
        if self.baud != USUAL_BAUD and self.nmea_device is None:
            raise ValueError("`baud` is only for an `nmea_device`")
        split(self.server)

    @property
    def server(self) -> str:
        return self.nmea_server or self.gpsd or GPSD

    @property
    def is_nmea(self) -> bool:
        return self.nmea_server is not None or self.nmea_device is not None
