"""Runs a scenario from start to end, and reports on each of its steps."""

import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Literal

import msgspec

from common.errors import InputError
from common.site import Record
from firmware_sim.rig.bench import Bench, open_bench
from firmware_sim.rig.devices import StepFailedError
from firmware_sim.rig.expectations import closing_checks
from firmware_sim.rig.scenario import Expect, Scenario, Step
from firmware_sim.rig.steps import play


class Outcome(Record, frozen=True):
    name: str
    result: Literal["passed", "failed", "skipped"]
    seconds: float = 0.0
    cause: str | None = None


class Report(Record, frozen=True):
    scenario: str
    passed: bool
    outcomes: list[Outcome]
    # The folder with each member's log.
    logs: str


def describe(step: Step) -> str:
    fields = msgspec.structs.fields(step)
    values = ((each, getattr(step, each.name)) for each in fields)
    given = (f"{each.encode_name}={value}" for each, value in values if value != each.default)
    return " ".join([str(step.__struct_config__.tag), *given])


class Run:
    """Gathers outcomes. A failed expectation lets the rest go on, and any other step does not."""

    def __init__(self, scenario: Scenario, tell: Callable[[Outcome], None]) -> None:
        self.outcomes: list[Outcome] = []
        self.bench: Bench | None = None
        self._scenario = scenario
        self._tell = tell
        self._is_stuck = False
        self._since = time.monotonic()
        self._steps = 0

    def _note(self, name: str, cause: object = None) -> None:
        since, self._since = self._since, time.monotonic()
        result: Literal["passed", "failed"] = "failed" if cause else "passed"
        self._add(Outcome(name, result, self._since - since, str(cause) if cause else None))

    def _add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._tell(outcome)

    async def start(self, stack: AsyncExitStack, logs: Path) -> None:
        """Sets the bench up, and plays the scenario's steps."""
        # Short, since the path of a Unix socket is limited to about 100 bytes.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "f")
        try:
            self.bench = await stack.enter_async_context(open_bench(self._scenario, folder, logs))
            self._note("set up")
        except (StepFailedError, InputError, OSError) as error:
            self._is_stuck = True
            self._note("set up", error)
        for step in self._scenario.steps:
            await self.play(step)

    async def play(self, step: Step) -> None:
        self._steps += 1
        name = f"{self._steps}. {describe(step)}"
        if self._is_stuck or self.bench is None:
            self._add(Outcome(name, "skipped"))
            return
        try:
            await play(self.bench, step)
            self._note(name)
        except (StepFailedError, InputError, OSError) as error:
            self._is_stuck = not isinstance(step, Expect)
            self._note(name, error)

    async def finish(self) -> None:
        if self.bench is not None:
            async for name, against in closing_checks(self.bench):
                self._note(name, ", ".join(against))


async def run_scenario(
    name: str, scenario: Scenario, logs: Path, tell: Callable[[Outcome], None]
) -> Report:
    run = Run(scenario, tell)
    async with AsyncExitStack() as stack:
        await run.start(stack, logs)
        await run.finish()
    passed = all(outcome.result == "passed" for outcome in run.outcomes)
    return Report(name, passed, run.outcomes, str(logs))
