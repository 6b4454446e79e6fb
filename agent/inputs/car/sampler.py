"""Thins the pack's signals to a sample every few seconds, and batches those. Times are uptimes."""

from typing import NamedTuple

from agent.inputs.car.signals import LIVE_S, Signals
from agent.inputs.events import BatterySamples

SAMPLE_S = 10.0
# Each batch is a write to the SD card, and a power cut loses the one that is being filled.
BATCH_S = 120.0


class Sample(NamedTuple):
    at: float
    current_a: float
    voltage_v: float
    temperature_c: float | None
    charge_level: float | None


class Sampler:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        # Times, currents and voltages, whose means make the next sample.
        self._frames: list[tuple[float, float, float]] = []
        self._samples: list[Sample] = []

    def note(self, current_a: float, voltage_v: float, at: float) -> None:
        if self._frames and at - self._frames[0][0] >= SAMPLE_S:
            self._close_sample()
        self._frames.append((at, current_a, voltage_v))

    def _close_sample(self) -> None:
        frames, self._frames = self._frames, []
        at, current_a, voltage_v = (sum(each) / len(frames) for each in zip(*frames, strict=True))
        celsius = self._signals.value("battery_temperature_c", at)
        level = self._signals.value("charge_level", at)
        self._samples.append(Sample(at, current_a, voltage_v, celsius, level))

    def take(self, now: float, origin: float, *, is_last: bool = False) -> BatterySamples | None:
        if self._frames and (is_last or now - self._frames[-1][0] > LIVE_S):
            self._close_sample()
        if not self._samples or (self._frames and now - self._samples[0].at < BATCH_S):
            return None
        times, currents, voltages, celsius, levels = zip(*self._samples, strict=True)
        self._samples = []
        return BatterySamples(
            time_s=tuple(origin + at for at in times),
            current_a=currents,
            voltage_v=voltages,
            temperature_c=celsius,
            charge_level=levels,
        )
