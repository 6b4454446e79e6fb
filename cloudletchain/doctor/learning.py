"""Checks on what an agent learns with: its audit gate and its models."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from agent.audit.demands import station_refusal
from agent.audit.verdicts import Verdicts
from agent.config import StationConfig, VehicleConfig
from agent.light_client import LightClient
from common.context import Context
from common.errors import InputError
from common.findings import Finding
from common.model.published import REFERENCE_MODEL


def _check_audit(path: Path, config: VehicleConfig | StationConfig, context: Context) -> Finding:
    if (failure := Verdicts(context).failure) is not None:
        remedy = (
            "Find the cause with `audit log`. With the agent running, lift the block with "
            f"`cloudletchain audit clear --config {shlex.quote(str(path))}`."
        )
        detail = f"uploads are blocked by the {failure.check} check: {failure.detail}"
        return Finding("audit", "failed", detail, remedy)
    if (refusal := station_refusal(context.federation.round_terms, config.privacy)) is not None:
        remedy = "To take part, relax [privacy] to the federation's terms."
        return Finding("audit", "warning", f"it sends nothing, as {refusal.detail}", remedy)
    return Finding("audit", "ok", "uploads are not blocked")


def _check_station_model(ledger: LightClient) -> Finding:
    number = ledger.models.round
    detail = "the reference model" if number == REFERENCE_MODEL else f"that of round {number}"
    if ledger.models.lacks_latest:
        remedy = "Leave the agent running and online, and it fetches the newer one."
        return Finding("station model", "warning", f"{detail}; the ledger has a newer one", remedy)
    return Finding("station model", "ok", detail)


def _check_battery_model(context: Context, ledger: LightClient, trains: bool) -> Finding:
    try:
        import numpy as np

        from agent.battery.child import can_train
        from agent.battery.models import BatteryModels
        from common.battery.life import LifeModel

        LifeModel.shipped()
        models = BatteryModels(context, ledger)
        models.on_ledger()
        size = models.model.size
        at_rest = np.zeros((1, size.steps, size.signals), np.float32)
        if not all(np.isfinite(each).all() for each in models.model.run(size.inputs(at_rest))):
            raise ValueError(f"the model {models.name} does not give numbers")
    except (ImportError, InputError, ValueError) as error:
        remedy = "Install CloudletChain afresh, on a 64-bit system with glibc 2.28 or later."
        return Finding("battery model", "failed", str(error), remedy)
    lack = (
        "; it is not trained here without the `train` extra" if trains and not can_train() else ""
    )
    return Finding("battery model", "ok", f"{models.name}, and it runs{lack}")


def check(path: Path, config: VehicleConfig | StationConfig, context: Context) -> Iterator[Finding]:
    """Brings the context's federation up to the last block that the agent has followed."""
    ledger = LightClient(context)
    yield _check_audit(path, config, context)
    yield _check_station_model(ledger)
    if isinstance(config, VehicleConfig) and config.battery is not None:
        yield _check_battery_model(context, ledger, config.battery.trains)
