"""The `audit` commands for a running device."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from cloudletchain import options, running
from cloudletchain.daemons import asking
from common.errors import InputError

ASK_EVERY_S = 0.5


def log(
    config: options.ConfigFile,
    last: Annotated[int, typer.Option(min=1, help="How many verdicts to print.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """Show what the gate has passed, failed and refused, and the privacy spent and left."""
    with asking(config, "vehicle", "station") as ask:
        result = ask({"type": "audit_log"})
    if as_json:
        options.print_json(result)
        return
    import msgspec

    from agent.audit.log import AuditLog
    from cloudletchain.audit.views import log_view

    options.show(log_view(msgspec.convert(result, AuditLog), last))


def _clear_from_afar(config: Path, device: str, timeout_s: float) -> str | None:
    from cloudletchain.session import Question
    from common.members import OPERATOR
    from common.messages import AuditAnswer, AuditClear
    from common.wire import Signed

    order, checks = AuditClear(device, secrets.token_hex(16)), list[str | None]()

    def is_done(signed: Signed[AuditAnswer]) -> bool:
        if (signed.sender, signed.message.command) == (device, order.command):
            checks.append(signed.message.check)
        return bool(checks)

    with options.operator_desk(config, timeout_s) as desk:
        federation = desk.federation
        if device not in federation.vehicles and device not in federation.station:
            raise InputError(f"there is no vehicle or station {device}")
        if not desk.ask(
            Question(
                lambda: [order], ASK_EVERY_S, AuditAnswer, f"{OPERATOR}/+", is_done, federation
            )
        ):
            raise InputError(f"{device} did not answer; it has to be online")
    return checks[0]


def clear(
    config: Annotated[Path, typer.Option(help="The agent's TOML file, or the operator's.")],
    device: Annotated[str | None, typer.Argument(help="For the operator: the device's id.")] = None,
    timeout_s: options.Timeout = options.DEFAULT_TIMEOUT_S,
) -> None:
    """Let an agent upload again after a failed audit: on the device, or as the operator."""
    is_operator = running.load_role(config, "vehicle", "station", "operator").role == "operator"
    if is_operator != (device is not None):
        raise InputError("name a device with the operator's config, and none with an agent's")
    if device is not None:
        check = _clear_from_afar(config, device, timeout_s)
    else:
        with asking(config, "vehicle", "station") as ask:
            check = (ask({"type": "audit_log"})["failure"] or {}).get("check")
            ask({"type": "clear_audit"})
    print("No audit had failed." if check is None else f"Cleared a failure of the {check} check.")
