"""Reads each charge and drive as it ends, and says how the battery is."""

from collections.abc import Mapping

import numpy as np

from agent.audit.gate import Gate
from agent.battery.history import FEWEST_ESTIMATES, History
from agent.battery.job import Job
from agent.battery.models import BatteryModels
from agent.battery.recorder import Recorder
from agent.battery.report import HealthReport
from agent.battery.trainee import Assignment, Trainee
from agent.config import Battery, Car
from agent.inputs.events import BatterySamples, require_not_future
from agent.light_client import LightClient
from common.battery.estimates import MEDIAN_OF, by_cycle
from common.battery.life import Life, LifeModel
from common.battery.windows import SMALL, tile
from common.context import Context
from common.core import Duty
from common.errors import InputError

LOOK_TICKS = 6
# Under this, the rate of use says little about the months to come.
FEWEST_DAYS = 14.0
DAYS_PER_MONTH = 30.44


def _scaled(life: Life | None, factor: float) -> Life | None:
    return life and Life(life.low * factor, life.median * factor, life.high * factor)


class Monitor(Duty):
    def __init__(
        self, context: Context, car: Car, battery: Battery, gate: Gate, ledger: LightClient
    ) -> None:
        super().__init__(context)
        self.history = History(context.state)
        self.models = BatteryModels(context, ledger)
        self.trainee = Trainee(context, gate, self.models, self.history) if battery.trains else None
        self._car = car
        self._battery = battery
        self._recorder = Recorder(context, battery)
        self._looked_at = context.now

    @property
    def duties(self) -> list[Duty]:
        return [self.models, self]

    def add(self, samples: BatterySamples) -> int:
        """Returns how many of them were new."""
        require_not_future(samples.time_s[-1], self.context.now)
        runs = self._recorder.unseen(samples)
        for rows in runs:
            if not self._recorder.follows(rows):
                self._look(is_over=True)
            self._recorder.add(rows)
        if self._recorder.is_full:
            self._look()
        return sum(map(len, runs))

    def tick(self) -> None:
        if self.context.ticks_since(self._looked_at) >= LOOK_TICKS:
            self._look()

    def _look(self, *, is_over: bool = False) -> None:
        self._looked_at = self.context.now
        for stretch in self._recorder.take_ended(is_over=is_over):
            self.history.count(stretch)
            windows, cycles = tile([stretch], SMALL)
            if len(windows):
                readings = self.models.model.read(windows)
                _, (health,), (weight,) = by_cycle(cycles, readings.health, readings.weights)
                self.history.add(stretch, float(health), float(weight))
                if self.trainee is not None:
                    self.trainee.add(windows)

    def assignment(self) -> Assignment | None:
        if self.trainee is None or not self._recorder.is_charging():
            return None
        self._look()
        return self.trainee.assignment()

    def sample(self) -> Job:
        if self.trainee is None:
            raise InputError("with `trains = false`, this car keeps no windows")
        self._look()
        return self.trainee.sample()

    def report(self) -> HealthReport:
        self._look()
        use, soh, end_of_life = self.history.use, self.history.health, self._battery.end_of_life
        trend = self.history.trend
        is_known, recent = np.isfinite(trend.steady), trend.alone[-MEDIAN_OF:]
        life = None if soh is None else trend.life(LifeModel.shipped(), end_of_life)
        columns = (self.history.times, trend.cycles, trend.steady)
        is_unlike = len(recent) >= FEWEST_ESTIMATES and np.isnan(recent).mean() >= 0.5
        months_per_cycle = use.days / DAYS_PER_MONTH / max(use.cycles, 1.0)
        return HealthReport(
            state="estimated" if soh else "out of range" if is_unlike else "too few charges",
            soh=soh,
            spread=None if soh is None else float(trend.spread[-1]),
            measured_soh=self.history.label_at(use.cycles),
            cycles=use.cycles,
            end_of_life=end_of_life,
            rul_cycles=life,
            rul_km=_scaled(life, self._car.battery_kwh / self._car.kwh_per_km),
            rul_months=_scaled(life, months_per_cycle) if use.days >= FEWEST_DAYS else None,
            history=list(zip(*(each[is_known].tolist() for each in columns), strict=True)),
            model=self.models.name,
            training=None if self.trainee is None else self.trainee.budget(),
        )

    def status(self) -> Mapping[str, object]:
        shown: dict[str, object] = {"soh": self.history.health, "model": self.models.name}
        if self.trainee is not None:
            budget = self.trainee.budget()
            shown |= {"epsilon_spent": budget.epsilon_spent, "epsilon_limit": budget.epsilon_limit}
        return {"battery": shown}
