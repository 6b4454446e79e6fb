"""The rig as a pytest fixture. Load it with `-p firmware_sim.rig.plugin`, or `pytest_plugins`."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from firmware_sim.rig.run import Run
    from firmware_sim.rig.scenario import Question


class Rig:
    """The hardware runs only during its calls, so a test should not sleep between them."""

    def __init__(self, runner: asyncio.Runner, logs: Path) -> None:
        self.logs = logs
        self._runner = runner
        self._stack = AsyncExitStack()
        self._run: Run | None = None
        self._judged = 0

    def start(self, scenario: str | Path) -> None:
        """Set a scenario's bench up, and play its steps. It stays up until the test ends."""
        from firmware_sim.rig.run import Run
        from firmware_sim.rig.scenario import load_scenario

        assert self._run is None, "a test has one bench"
        self._run = Run(load_scenario(Path(scenario)), lambda _: None)
        self._runner.run(self._run.start(self._stack, self.logs))
        self._judge(self._run)

    def do(self, step: str, **keys: object) -> None:
        """Play one more step, with the keys that it has in a scenario."""
        import msgspec

        from firmware_sim.rig.scenario import Step

        assert self._run is not None
        assert self._run.bench is not None
        chosen = msgspec.convert({"do": step, **keys}, Step)
        self._run.bench.scenario.require_playable(chosen)
        self._runner.run(self._run.play(chosen))
        self._judge(self._run)

    def ask(self, member: str, question: "Question" = "status") -> Any:
        from firmware_sim.rig.expectations import answer_of

        assert self._run is not None
        assert self._run.bench is not None
        return self._runner.run(answer_of(self._run.bench.devices[member], question))

    def close(self) -> None:
        try:
            if self._run is not None:
                self._runner.run(self._run.finish())
                self._judge(self._run)
        finally:
            self._runner.run(self._stack.aclose())

    def _judge(self, run: "Run") -> None:
        new, self._judged = run.outcomes[self._judged :], len(run.outcomes)
        if failed := [f"{each.name}: {each.cause}" for each in new if each.result == "failed"]:
            logs = (f"--- {log.name}\n{log.read_text()[-2000:]}" for log in self.logs.iterdir())
            pytest.fail("\n".join([*failed, *logs]), pytrace=False)


@pytest.fixture
def rig(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    # With a factory it leaves alone the loop that pytest-asyncio may have set.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield (rig := Rig(runner, tmp_path_factory.mktemp("rig")))
        rig.close()
