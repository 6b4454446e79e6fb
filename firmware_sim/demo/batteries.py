"""The batteries of a fleet on a stage: their past, and their part in each round."""

from collections.abc import Iterator

from agent.battery.child import Train, train_if_due
from agent.battery.monitor import Monitor
from agent.battery.report import HealthReport
from common.battery.health import shipped_health_model
from common.battery.training_terms import DEFAULT_TERMS, TrainingTerms
from common.ledger.transactions import Transaction
from common.members import OPERATOR
from common.shell import Shell
from common.site import Record
from firmware_sim.battery.check_set import check_set, start_of
from firmware_sim.battery.packs import AgeingPack
from firmware_sim.fleet import Fleet


class BatterySummary(Record, frozen=True):
    car: str
    # Known only because the battery is generated.
    true_soh: float
    report: HealthReport


class Batteries:
    def __init__(self, fleet: Fleet, *, days: int) -> None:
        """Gives each car that has a battery so many days of past."""
        self._fleet = fleet
        cars = [car.context.identity.id for car in fleet.vehicles if car.battery]
        self._packs = {car: AgeingPack(seed) for seed, car in enumerate(cars)}
        for shell, monitor, pack in self._running():
            for samples in pack.days_before(fleet.stage.now, days):
                monitor.add(samples)
            monitor.report()
            shell.flush()

    def _running(self) -> Iterator[tuple[Shell, Monitor, AgeingPack]]:
        for car in self._fleet.vehicles:
            shell = self._fleet.stage.shells.get(car.context.identity.id)
            if shell is not None and car.battery is not None:
                yield shell, car.battery, self._packs[car.context.identity.id]

    async def publish(self, terms: TrainingTerms = DEFAULT_TERMS) -> None:
        """As `battery publish` does."""
        stage, cloudlet = self._fleet.stage, self._fleet.cloudlets[0]
        federation, key = (
            cloudlet.context.federation,
            stage.founding.identities[OPERATOR].signing_key,
        )
        action, annex = start_of(federation, shipped_health_model(), check_set(), terms)
        cloudlet.pool.add(Transaction.signed(federation.id, action, key, annex))
        await stage.run_until(
            "the start of training",
            lambda: all(
                each.federation.progress.battery_start == action.start
                for _, each, _ in self._running()
            ),
        )
        await self.fetch()

    async def fetch(self) -> None:
        await self._fleet.stage.run_until(
            "the battery model",
            lambda: all(each.models.is_latest for _, each, _ in self._running()),
        )

    def plug_in(self) -> None:
        for shell, _, pack in self._running():
            shell.handle(pack.plugged_in_until(self._fleet.stage.now))

    async def train(self, train: Train) -> None:
        await self.fetch()
        self.plug_in()
        for shell, _, _ in self._running():
            await train_if_due(shell, train)

    def summaries(self) -> list[BatterySummary]:
        return [
            BatterySummary(monitor.context.identity.id, pack.cell.health, monitor.report())
            for _, monitor, pack in self._running()
        ]
