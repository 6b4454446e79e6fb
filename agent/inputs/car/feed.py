"""Gives a running vehicle agent the events that its bus and GPS amount to."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from agent.clock import Clock, uptime
from agent.config import VehicleConfig
from agent.inputs.car.observer import Event
from agent.inputs.car.sensors import Sensors
from agent.inputs.events import BatterySamples, VisitMade
from common.core import Duty
from common.errors import InputError
from common.shell import Shell
from common.tasks import race

# What ends in silence is noticed this often.
LOOK_EVERY_S = 1.0


class CarFeed(Duty):
    def __init__(self, config: VehicleConfig, sensors: Sensors, shell: Shell, clock: Clock) -> None:
        super().__init__(shell.core.context)
        self._config = config
        self._sensors = sensors
        self._shell = shell
        self._clock = clock
        self._visits: Counter[str] = Counter()

    def _hand_over(self, event: Event) -> None:
        if isinstance(event, BatterySamples) and self._config.battery is None:
            return
        if isinstance(event, BatterySamples | VisitMade):
            # In the same commit, so that no boot goes back behind it.
            self._clock.save()
        try:
            self._shell.handle(event)
        except InputError as error:
            # The clock can be set back between dating an event and storing it.
            self.context.log.warning("an event from its inputs is lost: %s", error)
            return
        if isinstance(event, VisitMade):
            self._visits[event.kind] += 1

    def _look(self, *, is_last: bool = False) -> None:
        observer = self._sensors.observer
        for event in observer.events(uptime(), self._clock.date(0.0), is_last=is_last):
            self._hand_over(event)

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            self._look()

    async def run(self) -> None:
        sensors = self._sensors
        self._shell.core.add(self)
        sensors.on_signals, sensors.on_gps_time = self._look, self._clock.hear_gps
        sensors.on_fault = self.context.log.warning
        try:
            await race(sensors.run(), self._keep_looking())
        except asyncio.CancelledError:
            # A board that goes off with the ignition cannot wait to see if a charge goes on.
            self._look(is_last=True)
            raise

    def status(self) -> Mapping[str, object]:
        sensors, now = self._sensors, uptime()
        sources = (("can", self._config.can, sensors.can), ("gps", self._config.gps, sensors.gps))
        return {
            "inputs": {name: health.status(now) for name, config, health in sources if config}
            | {
                "age_s": sensors.observer.signals.ages_s(now),
                "stale": sensors.observer.signals.stale(now),
                "visits": dict(self._visits),
                "skipped": dict(sensors.observer.skipped),
            }
        }
