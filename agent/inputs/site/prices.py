"""Keeps the site's prices as its price file has them."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from agent.inputs.site.health import InputHealth
from agent.station.core import StationCore
from common.errors import InputError
from common.files.prices import read_prices
from common.shell import Shell
from common.site import Site

LOOK_EVERY_S = 0.5


def prices_of(site: Site) -> dict[str, float]:
    return {each.name: each.price for bank in site.banks for each in bank.products}


def priced(site: Site, prices: Mapping[str, float]) -> Site:
    banks = []
    for bank in site.banks:
        products = (
            replace(each, price=prices.get(each.name, each.price)) for each in bank.products
        )
        banks.append(replace(bank, products=tuple(products)))
    return replace(site, banks=tuple(banks))


class PriceWatch:
    def __init__(self, path: Path, core: StationCore, shell: Shell) -> None:
        self._path = path
        self._core = core
        self._shell = shell
        self._usual = prices_of(core.site)
        # Stored, so that a restart beside a bad file does not bring back the config's prices.
        self._last_good = core.context.state.table("prices", float)
        self._health = InputHealth(core.context, "price_file")
        self._seen = self._version()
        self._read: object = None
        core.add(self._health)
        self._offer()

    async def run(self) -> None:
        while True:
            self.look()
            await asyncio.sleep(LOOK_EVERY_S)

    def look(self) -> None:
        """Reads a changed file once it has stayed the same for two looks."""
        former, self._seen = self._seen, self._version()
        if self._seen != former or self._seen == self._read:
            return
        self._read = self._seen
        try:
            if not self._seen:
                raise InputError(f"{self._path}: there is no such file")
            prices = read_prices(self._path, self._usual)
        except InputError as error:
            self._health.failed(f"{error} (the last good prices stay)")
            return
        if self._version() == self._read:
            self._last_good.update(prices)
            self._shell.flush()
            self._offer()
            self._health.succeeded(self._shell.clock())

    def _version(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
            # Opening a pipe would stop the whole agent.
            return (stat.st_ino, stat.st_size, stat.st_ctime_ns) if self._path.is_file() else ()
        except OSError:
            return ()

    def _offer(self) -> None:
        site = priced(self._core.site, self._last_good)
        self._core.replan(replace(self._core.plan, site=site))
        self._health.details["prices"] = prices_of(site)
