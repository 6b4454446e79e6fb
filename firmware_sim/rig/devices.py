"""A member on the bench: its daemon, and the simulated hardware that is wired to it."""

import asyncio
import tomllib
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

import tomli_w

from common.errors import InputError
from firmware_sim.rig.daemon import Daemon
from firmware_sim.rig.scenario import FaultKind

POLL_S = 0.01

Config = dict[str, Any]


class StepFailedError(Exception):
    """The product has not done what a step needs of it."""


class Device:
    """By itself, a cloudlet."""

    def __init__(self, name: str, daemon: Daemon, now: Callable[[], float]) -> None:
        self.name = name
        self.daemon = daemon
        self.now = now
        self.faults: set[FaultKind] = set()

    @property
    def should_answer(self) -> bool:
        return not self.faults & {"power_cut", "full_disk", "broker_loss"}

    async def wire_up(self, address: str, stack: AsyncExitStack) -> Config:
        """Start its hardware, and return what its config needs for that."""
        return {}

    async def configure(self, sections: Config) -> None:
        machine = self.daemon.machine
        config = tomllib.loads((await machine.read("config.toml")).decode()) | sections
        await machine.write("config.toml", tomli_w.dumps(config).encode())

    async def status(self) -> dict[str, Any]:
        """Empty while it does not answer."""
        try:
            status: dict[str, Any] = await self.daemon.machine.ask("status")
        except InputError:
            return {}
        return status

    async def is_up(self) -> bool:
        return bool(await self.status())

    def hardware(self) -> dict[str, object]:
        """What is true of it, whatever its agent believes."""
        return {"crashes": len(self.daemon.crashes)}


async def until(what: str, check: Callable[[], Any], patience_s: float) -> None:
    """`check` gives an awaitable."""
    try:
        async with asyncio.timeout(patience_s):
            while not await check():  # noqa: ASYNC110
                await asyncio.sleep(POLL_S)
    except TimeoutError:
        raise StepFailedError(f"waited {patience_s:g} s in vain for {what}") from None
