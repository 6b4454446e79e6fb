"""A station's `[ocpp]`."""

from common.site import Record


class OcppInput(Record, frozen=True):
    listen: str
    back_office: str
