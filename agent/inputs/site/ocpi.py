"""Follows one Location of a charge-point operator: its EVSEs, their Tariffs and its Sessions."""

import asyncio
import random
from collections.abc import AsyncIterator
from typing import TypeVar

from msgspec.structs import replace

from agent.inputs.events import VisitEnded, VisitStarted
from agent.inputs.site.config import OcpiInput
from agent.inputs.site.health import InputHealth
from agent.inputs.site.ocpi_client import OcpiClient, TooManyPagesError
from agent.station.core import StationCore
from agent.station.history import LONGEST_VISIT_S
from agent.station.plan import SitePlan
from common.backoff import backoff_s
from common.core import Duty
from common.errors import InputError
from common.geo import distance_km
from common.ocpi.locations import describe, plug_at, tariff_ids
from common.ocpi.objects import Location, Session, Tariff, load, seconds
from common.ocpi.sessions import Charge, charge_of
from common.shell import Shell

T = TypeVar("T", Session, Tariff)

# Each poll reaches back this far into the last, for the operator's clock and its late writes.
OVERLAP_S = 300.0
# Only the whole list shows that a tariff was deleted.
ALL_TARIFFS_EVERY_S = 3600.0
LONGEST_BACKOFF_S = 900.0
# With no news for this long, nobody is sent to the site.
STALE_S = 1800.0
# Further than this from the config's position, it is another site.
SAME_SITE_KM = 1.0


def pause_s(poll_s: float, failures: int) -> float:
    """Uneven, so that an operator's stations do not all ask at once."""
    return backoff_s(poll_s, failures, LONGEST_BACKOFF_S) * random.uniform(0.9, 1.1)


class OcpiWatch(Duty):
    def __init__(self, config: OcpiInput, core: StationCore, shell: Shell) -> None:
        super().__init__(core.context)
        self._config = config
        self._core = core
        self._shell = shell
        self._configured = core.site
        self.client = OcpiClient(config)
        self._health = InputHealth(core.context, "ocpi")
        self._location: Location | None = None
        self._located_at = 0.0
        self._tariffs: dict[str, Tariff] = {}
        self._all_tariffs_at = 0.0
        # The newest change of a Session that has been read, by location.
        self._read_until = core.context.state.table("ocpi", float)
        core.add(self._health)
        core.add(self)
        self._withhold("no recent answer from the operator")

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                failures = 0 if await self.poll() else failures + 1
                await asyncio.sleep(pause_s(self._config.poll_s, failures))
        finally:
            await self.client.close()

    async def poll(self) -> bool:
        try:
            if not self.client.modules:
                await self.client.discover()
            await self._read_sessions(await self._read_site())
        except InputError as error:
            # Its endpoints may have moved.
            self.client.modules = {}
            self._health.failed(str(error))
            return False
        self._health.succeeded(self._shell.clock())
        return True

    def tick(self) -> None:
        """Prices and exceptional hours change with the time, as well as with each poll."""
        if self._location is None or abs(self.context.now - self._located_at) > STALE_S:
            self._withhold("no recent answer from the operator")
            return
        try:
            self._replan(self._location, self._tariffs, self.context.now)
        except InputError as error:
            self._withhold(str(error))

    def _withhold(self, reason: str) -> None:
        self._core.replan(replace(self._core.plan, is_offered=False))
        self._health.details["withheld"] = reason

    def _replan(self, location: Location, tariffs: dict[str, Tariff], now: float) -> None:
        found = describe(location, tariffs, now, self._configured)
        if (km := distance_km(found.site, self._configured)) > SAME_SITE_KM:
            raise InputError(f"the Location is {km:.0f} km from [site]; check `location_id`")
        names = {
            name.lower(): uid
            for evse in location.evses or ()
            if (uid := evse.uid.lower()) in found.points
            for name in (evse.evse_id or uid, uid)
        }
        former = self._core.plan
        since = {uid: former.occupied_since.get(uid, now) for uid in found.occupied}
        freed = {uid: at for uid, at in former.freed_at.items() if uid in found.points}
        freed |= {uid: min(at, now) for uid, at in found.freed_at.items()}
        plan = SitePlan(found.site, not found.withheld, found.points, names, since, freed)
        self._core.replan(plan)
        self._health.details |= {
            "withheld": found.withheld,
            "evses": len(found.points),
            "left_out": dict(found.left_out),
            "unpriced": found.unpriced,
        }

    async def _read_site(self) -> Location:
        now = self._shell.clock()
        location = await self.client.location()
        wanted = tariff_ids(location)
        needs_all = (
            self._location is None
            or not wanted <= tariff_ids(self._location)
            or abs(now - self._all_tariffs_at) > ALL_TARIFFS_EVERY_S
        )
        tariffs = {} if needs_all else dict(self._tariffs)
        since = None if needs_all else self._located_at - OVERLAP_S
        async for tariff in self._valid("tariffs", since, Tariff):
            if tariff.id.lower() in wanted:
                tariffs[tariff.id.lower()] = tariff
        self._replan(location, tariffs, self._shell.clock())
        self._location, self._tariffs, self._located_at = location, tariffs, now
        self._all_tariffs_at = now if needs_all else self._all_tariffs_at
        return location

    async def _read_sessions(self, location: Location) -> None:
        now, own = self._shell.clock(), location.id.lower()
        earliest = now - LONGEST_VISIT_S["charger"]
        stored = self._read_until.get(own, earliest)
        # One that lies ahead was stored under a wrong clock.
        read_until = stored if earliest <= stored <= now else earliest
        charges: dict[str, Charge] = {}
        try:
            async for session in self._valid("sessions", read_until - OVERLAP_S, Session):
                read_until = max(read_until, min(seconds(session.last_updated), now))
                if session.location_id.lower() == own and (charge := charge_of(session)):
                    charges[charge.id] = charge
        except TooManyPagesError:
            # Asking for the same again would fail for ever.
            await self._record(location, charges, now)
            raise
        await self._record(location, charges, read_until)

    async def _record(self, location: Location, charges: dict[str, Charge], until: float) -> None:
        for charge in sorted(charges.values(), key=lambda each: each.started_at):
            visit, at, point = f"ocpi {charge.id}", charge.started_at, charge.evse_uid
            plug = plug_at(location, point, charge.connector_id)
            try:
                if not (self._core.is_running(visit) and point not in self._core.plan.points):
                    self._shell.handle(VisitStarted(visit=visit, at=at, point=point, product=plug))
                if charge.ended_at is not None and self._core.is_running(visit):
                    ended = VisitEnded(visit=visit, at=charge.ended_at, amount=charge.energy_kwh)
                    self._shell.handle(ended)
            except InputError as error:
                self._skip(error)
            await asyncio.sleep(0)
        if self._read_until.get(location.id.lower()) != until:
            self._read_until[location.id.lower()] = until
            self._shell.flush()

    async def _valid(self, module: str, since: float | None, kind: type[T]) -> AsyncIterator[T]:
        async for raw in self.client.objects(module, since):
            try:
                yield load(raw, kind)
            except InputError as error:
                self._skip(error)

    def _skip(self, error: InputError) -> None:
        self._health.counts["skipped"] += 1
        self._health.details["last_skipped"] = str(error)
