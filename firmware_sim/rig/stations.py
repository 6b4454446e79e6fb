"""A station on the bench: chargers and their back office, or a forecourt, around a real agent."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack

from firmware_sim.hardware.back_office import BackOffice
from firmware_sim.hardware.car import Point
from firmware_sim.hardware.charger import Charger
from firmware_sim.hardware.forecourt import Forecourt
from firmware_sim.rig.daemon import Daemon
from firmware_sim.rig.devices import Config, Device
from firmware_sim.rig.scenario import Station

PORTS_PER_UNIT = 2
FUEL = "e10"
USUAL_PRICES = {"charger": 0.4, "fuel": 1.4}


def _apart(host: str) -> str:
    """On loopback, an address at which no outgoing connection takes a port while it is free."""
    return f"127.0.0.{2 + secrets.randbelow(250)}" if host == "127.0.0.1" else host


def free_address(host: str) -> str:
    """With a port that is free here."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"{_apart(host)}:{probe.getsockname()[1]}"


class BenchStation(Device):
    def __init__(self, spec: Station, daemon: Daemon, now: Callable[[], float]) -> None:
        super().__init__(spec.name, daemon, now)
        self.spec = spec
        self.position = Point(*spec.at)
        self.free_ports = list(range(spec.units * PORTS_PER_UNIT))
        self._price = USUAL_PRICES[spec.kind] if spec.price is None else spec.price

    def _site(self, **product: object) -> Config:
        bank = {"ports": len(self.free_ports), "products": [product | {"price": self._price}]}
        return {"name": self.name, **self.position._asdict(), "banks": [bank]}


class ChargingSite(BenchStation):
    async def wire_up(self, address: str, stack: AsyncExitStack) -> Config:
        self.back_office = BackOffice(_apart(address))
        await self.back_office.start()
        stack.push_async_callback(self.back_office.stop)
        listen = free_address(self.daemon.machine.address)
        self._chargers = [
            Charger(f"{self.name}-{unit + 1}", f"ws://{listen}/ocpp", self.spec.ocpp, self.now)
            for unit in range(self.spec.units)
        ]
        for charger in self._chargers:
            stack.callback(asyncio.create_task(charger.run()).cancel)
        return {
            "site": self._site(name="ccs2", power_kw=self.spec.power_kw),
            "ocpp": {"listen": listen, "back_office": self.back_office.url},
        }

    def connector(self, port: int) -> tuple[Charger, int]:
        unit, connector = divmod(port, PORTS_PER_UNIT)
        return self._chargers[unit], connector + 1

    async def is_up(self) -> bool:
        are_connected = all(charger.is_connected for charger in self._chargers)
        return (are_connected or "back_office_down" in self.faults) and await super().is_up()

    def hardware(self) -> dict[str, object]:
        return super().hardware() | {
            "connected": sum(charger.is_connected for charger in self._chargers),
            "queued": sum(charger.queued for charger in self._chargers),
            "billed": len(self.back_office.transactions),
            "billed_kwh": sum(each.energy_kwh for each in self.back_office.transactions),
        }


class FuelSite(BenchStation):
    async def wire_up(self, address: str, stack: AsyncExitStack) -> Config:
        self._listen = free_address(self.daemon.machine.address)
        self._stack = stack
        self._forecourt: Forecourt | None = None
        await self.set_price(self._price)
        pumps = {"listen": self._listen, "token_file": "pump-token"}
        return {
            "site": self._site(name=FUEL),
            "inputs": {"pumps": pumps, "price_file": "prices.csv"},
        }

    async def set_price(self, price: float) -> None:
        await self.daemon.machine.write("prices.csv", f"fuel,price\n{FUEL},{price}\n".encode())

    @property
    def forecourt(self) -> Forecourt:
        assert self._forecourt is not None
        return self._forecourt

    async def is_up(self) -> bool:
        if not await super().is_up():
            return False
        if self._forecourt is None:
            # The agent has made it by now.
            token = (await self.daemon.machine.read("pump-token")).decode()
            self._forecourt = Forecourt(f"http://{self._listen}", token, self.now)
            self._stack.push_async_callback(self._forecourt.close)
        await self._forecourt.flush()
        return not self._forecourt.queued

    def hardware(self) -> dict[str, object]:
        return super().hardware() | {"queued": self.forecourt.queued}
