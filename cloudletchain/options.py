"""What the commands share: common options, and the way that results are printed."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cloudletchain.running import load_role
from common.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from cloudletchain.operator.desk import Desk
    from common.brokers import Broker
    from common.ledger.transactions import OperatorAction

DEFAULT_KEY_BITS = 3072
DEFAULT_TIMEOUT_S = 30.0

ConfigFile = Annotated[Path, typer.Option("--config", help="The daemon's TOML file.")]
OperatorFile = Annotated[Path, typer.Option("--config", help="The operator's TOML file.")]
Timeout = Annotated[float, typer.Option(help="How long to wait for the cloudlets.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
KeyBits = Annotated[int, typer.Option(help="Size of the Paillier key, 2048 to 4096.")]
Cloudlets = Annotated[int, typer.Option(min=1, max=100, help="How many cloudlets.")]
Faults = Annotated[int, typer.Option(min=1, max=2, help="Committee members that may fail or lie.")]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="For a log whose dates read both ways.")
]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of times with no offset: the layout's, or UTC.")
]
VisitsFile = Annotated[Path | None, typer.Option(help="A charging log to replay.")]
StationFiles = Annotated[list[Path] | None, typer.Option(help="A station file; repeatable.")]
SolverName = Annotated[
    Literal["newton", "gradient"], typer.Option(help="How a round moves the model.")
]


def require_range(option: str, value: float, low: float, high: float) -> None:
    """Unlike typer's own bounds, this also refuses NaN."""
    if not low <= value <= high:
        raise InputError(f"{option} {value:g}: must be from {low:g} to {high:g}")


def parse_broker(option: str, address: str) -> "Broker":
    from common.brokers import Broker

    try:
        broker = Broker.at(address)
    except ValueError as error:
        raise InputError(f"{option} {address!r}: {error}") from None
    # It goes on the ledger for good, and into the broker's certificate.
    if broker.host in ("0.0.0.0", "::"):
        raise InputError(f"{option} {address}: give the address at which others reach it")
    return broker


def parse_own_broker(option: str, address: str) -> "Broker":
    if not (broker := parse_broker(option, address)).uses_tls:
        raise InputError(f"{option} {address}: a cloudlet's own broker always uses TLS")
    return broker


def operator_desk(config: Path, timeout_s: float) -> "AbstractContextManager[Desk]":
    from cloudletchain.operator.desk import open_desk

    require_range("--timeout-s", timeout_s, 0.1, 3600)
    return open_desk(load_role(config, "operator"), timeout_s)


def report_final(
    desk: "Desk", actions: Sequence["OperatorAction"], as_json: bool, annex: bytes = b""
) -> None:
    """Submit the actions, and say so once they are final."""
    transactions = desk.submit(actions, annex)
    if as_json:
        print_json({"height": desk.chain.height, "transactions": transactions})
    else:
        print(
            f"{len(transactions)} transaction(s) final; the ledger is at block {desk.chain.height}."
        )


def new_results_folder(command: str, parent: Path | None) -> Path:
    """A new one each time, so that no run overwrites another's files."""
    try:
        if parent is not None:
            parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"cloudletchain-{command}-", dir=parent)).absolute()
    except OSError as error:
        raise InputError(f"{parent}: {error.strerror}") from None


def print_json(result: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")


def show(view: Iterable["RenderableType"]) -> None:
    from rich.console import Console, Group

    Console().print(Group(*view))
