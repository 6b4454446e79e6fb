"""What a cloudlet's operator sets. The rest follows from the ledger."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from common.brokers import Address, Broker
from common.config import DaemonConfig
from common.site import Record


class OwnBroker(Record, frozen=True):
    """The Mosquitto that the cloudlet runs. Its files are rewritten as the ledger changes."""

    folder: Path
    listen: Address
    program: Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")] = "mosquitto"

    def __post_init__(self) -> None:
        if not Broker.at(self.listen).uses_tls:
            raise ValueError("a cloudlet's broker always uses TLS")


class CloudletConfig(DaemonConfig, frozen=True, kw_only=True, tag="cloudlet"):
    ledger_file: Path
    mosquitto: OwnBroker | None = None
    # Short, since its cars learn that it has lost power only once its brokers have.
    keepalive_s: Annotated[int, Meta(ge=5, le=65535)] = 10
