"""What a device tells the cloudlets about itself, for the operator's page."""

from typing import Annotated

from msgspec import Meta

from common.messages import Message

REPORT_EVERY_S = 600.0


class DeviceReport(Message, frozen=True):
    KIND, SENDERS, ADDRESS, ROUTE = "device-report", ("vehicle", "station"), "{sender}", "one"

    version: Annotated[str, Meta(pattern=r"\A[0-9][0-9a-z.+-]{0,31}\Z")]
    # Set while a failed audit blocks uploads. Only the name: its figures come from private data.
    failed_check: Annotated[str, Meta(pattern=r"\A[a-z][a-z-]{0,19}\Z")] | None
