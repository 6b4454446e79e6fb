"""Starts the inputs that a station's config names. Each is imported only if it is named."""

from functools import partial
from pathlib import Path

from agent.clock import Clock
from agent.config import StationConfig
from agent.daemon import Feed
from agent.inputs.site.config import OcpiInput, PumpsInput
from agent.station.core import StationCore
from common.errors import InputError
from common.shell import Shell


def _core_of(shell: Shell) -> StationCore:
    assert isinstance(shell.core, StationCore)
    return shell.core


async def _serve_pumps(config: PumpsInput, shell: Shell, _: Clock) -> None:
    from agent.inputs.site.pumps import PumpEndpoint

    await PumpEndpoint(config, _core_of(shell).site, shell).run()


async def _watch_prices(path: Path, shell: Shell, _: Clock) -> None:
    from agent.inputs.site.prices import PriceWatch

    await PriceWatch(path, _core_of(shell), shell).run()


async def _follow_ocpi(config: OcpiInput, shell: Shell, _: Clock) -> None:
    from agent.inputs.site.ocpi import OcpiWatch

    await OcpiWatch(config, _core_of(shell), shell).run()


def site_feeds(config: StationConfig) -> list[Feed]:
    inputs, feeds = config.inputs, list[Feed]()
    if inputs.pumps is not None:
        if config.site.kind != "fuel":
            raise InputError("[inputs.pumps] is for a forecourt, and this site sells charging")
        feeds.append(partial(_serve_pumps, inputs.pumps))
    if inputs.price_file is not None:
        feeds.append(partial(_watch_prices, inputs.price_file))
    if inputs.ocpi is not None:
        if config.site.kind != "charger":
            raise InputError("[inputs.ocpi] is for chargers, and this site sells fuel")
        if config.ocpp is not None:
            raise InputError("[inputs.ocpi] and [ocpp] would both report each visit; keep one")
        feeds.append(partial(_follow_ocpi, inputs.ocpi))
    return feeds
