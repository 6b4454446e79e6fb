"""The operator's commands for the committee's key, the model and a shared broker."""

from pathlib import Path
from typing import Annotated

import typer

from cloudletchain import options
from common.errors import InputError


def deal(
    config: options.OperatorFile,
    member: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Repeatable. By default, the first cloudlets that answer."),
    ] = None,
    faults: Annotated[
        int | None, typer.Option(min=1, max=2, help="Members that may fail or lie. As before.")
    ] = None,
    key_bits: Annotated[int | None, typer.Option(help="Of the Paillier key. As before.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Even if that ends a round.")] = False,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Deal a new key to a committee. This machine sees the whole key, and forgets it."""
    from cloudletchain.operator.changes import new_deal

    with options.operator_desk(config, timeout_s) as desk:
        if (current := desk.federation.progress.round) is not None and not now:
            raise InputError(f"a new key would end round {current.number}; wait, or add --now")
        action = new_deal(desk, member or [], faults, key_bits)
        options.report_final(desk, [action], as_json)
    if not as_json:
        print(f"Key epoch {action.committee.epoch}: {', '.join(action.committee.members)}.")


def rollback(
    config: options.OperatorFile,
    battery: Annotated[bool, typer.Option("--battery", help="The battery model instead.")] = False,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Withdraw the model in use, and its round's sums. Agents go back to the one before."""
    from common.ledger.transactions import RollBack

    with options.operator_desk(config, timeout_s) as desk:
        progress = desk.federation.progress
        if not (models := progress.battery_models if battery else progress.models):
            raise InputError("no learned model is in use")
        options.report_final(desk, [RollBack(models[-1])], as_json)
    if not as_json:
        print(f"The model of round {models[-1].round} is withdrawn.")


def broker_files(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")],
    config: options.OperatorFile,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
) -> None:
    """Write a shared broker's config, access list and certificate again, from the ledger."""
    from cloudletchain.founders import shared_broker_files, write_all
    from common.database import naming_errors
    from common.members import SHARED_BROKER

    with options.operator_desk(config, timeout_s) as desk:
        if SHARED_BROKER not in desk.brokers:
            raise InputError("this federation shares no broker: each cloudlet keeps its own files")
        contents = shared_broker_files(desk.federation, desk.root, desk.brokers[SHARED_BROKER])
    if (folder / "config.toml").exists():
        raise InputError(f"{folder}: this is a member's folder; keys are never overwritten")
    with naming_errors(folder):
        write_all(folder, contents)
    print(f"Written to {folder}. Reload the broker.")
