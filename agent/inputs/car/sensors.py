"""Keeps the bus and the GPS open, and passes on what they say."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import can

from agent.clock import uptime
from agent.config import VehicleConfig
from agent.inputs.car import bus, fixes, gps
from agent.inputs.car.decoding import Decoder
from agent.inputs.car.observer import Observer
from agent.inputs.car.profile import load_profile, profile_path
from common.backoff import backoff_s
from common.errors import InputError
from common.tasks import race

FIRST_RETRY_S, LONGEST_RETRY_S = 0.2, 10.0


@dataclass
class Health:
    """Of the bus, or of the GPS."""

    heard_at: float | None = None
    # Frames that the profile names, or fixes.
    taken: int = 0
    bad: int = 0
    # Why it cannot be read just now.
    fault: str | None = None

    def status(self, now: float) -> dict[str, object]:
        silent_s = None if self.heard_at is None else now - self.heard_at
        return {"silent_s": silent_s, "taken": self.taken, "bad": self.bad, "fault": self.fault}


class Sensors:
    def __init__(self, config: VehicleConfig) -> None:
        """Raises InputError for what trying again would never mend."""
        self.observer = Observer(config.car)
        self.can, self.gps = Health(), Health()
        self.on_signals: Callable[[], None] = lambda: None
        # Is given the GPS's time, and the uptime at which it came.
        self.on_gps_time: Callable[[float, float], None] = lambda *_: None
        # Is told of each cause once.
        self.on_fault: Callable[[str], None] = lambda _: None
        self._config = config
        if config.can is not None:
            self.profile = load_profile(config.can)
            if config.car.tank is not None and "fuel_level" not in self.profile.signals:
                raise InputError(f"{profile_path(config.can)}: a hybrid needs a `fuel_level`")
            self._decoder = Decoder(self.profile, config.can.dbc_file)

    def _on_frames(self, frames: list[can.Message], at: float) -> None:
        for frame in frames:
            for quantity, value in self._decoder.decode(frame):
                self.observer.note(quantity, value, at)
        health = self.can
        health.heard_at, health.fault = at, None
        health.taken, health.bad = health.taken + len(frames), self._decoder.bad_frames
        self.on_signals()

    def _on_line(self, line: bytes) -> None:
        assert self._config.gps is not None
        at = self.gps.heard_at = uptime()
        self.gps.fault = None
        try:
            fix = fixes.from_nmea(line) if self._config.gps.is_nmea else fixes.from_gpsd(line)
        except ValueError:
            self.gps.bad += 1
            return
        if fix is not None:
            self.gps.taken += 1
            self.observer.note_fix(fix, at)
            if fix.time is not None:
                self.on_gps_time(fix.time, at)
            self.on_signals()

    async def run(self) -> None:
        can_input, gps_input, sources = self._config.can, self._config.gps, []

        async def keep(name: str, health: Health, listen: Callable[[], Awaitable[None]]) -> None:
            failures, told = 0, None
            while True:
                try:
                    await listen()
                except InputError as error:
                    failures = failures + 1 if health.fault else 0
                    # A gpsd with no receiver greets us each time, which is no recovery.
                    if told != (str(error), health.taken):
                        self.on_fault(f"cannot read the {name}: {error}")
                    health.fault, told = str(error), (str(error), health.taken)
                    await asyncio.sleep(backoff_s(FIRST_RETRY_S, failures, LONGEST_RETRY_S))

        if can_input is not None:
            wanted = self._decoder.frame_ids
            sources += [
                keep("bus", self.can, lambda: bus.listen(can_input, wanted, self._on_frames))
            ]
        if gps_input is not None:
            sources += [keep("GPS", self.gps, lambda: gps.listen(gps_input, self._on_line))]
        await race(*sources)
