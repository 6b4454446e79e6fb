"""Runs training as a short-lived child process, so that the agent itself never loads torch."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from agent.battery.job import LENGTH_BYTES, Job, Step, Steps, framed
from agent.vehicle.core import VehicleCore
from common.shell import Shell

TIMEOUT_S = 1800.0
RETRY_S = 3600.0
LOOK_TICKS = 6
# With -P it takes no code from the folder that the agent was started in.
COMMAND = (sys.executable, "-P", "-m", "agent.battery.training")

Train = Callable[[Job], Awaitable[Steps]]


class TrainingError(Exception):
    """The child gave no result, and so nothing was spent."""


def can_train() -> bool:
    return all(map(find_spec, ("torch", "opacus")))


def _give_up_first_when_memory_runs_out(pid: int) -> None:
    """The child shares the agent's memory limit, and the kernel must not pick the agent."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


@asynccontextmanager
async def training_child() -> AsyncIterator[Train]:
    child = await asyncio.create_subprocess_exec(
        *COMMAND,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    _give_up_first_when_memory_runs_out(child.pid)

    async def read_step() -> Step:
        assert child.stdout is not None
        length = int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
        return msgspec.msgpack.decode(await child.stdout.readexactly(length), type=Step)

    async def train(job: Job) -> Steps:
        assert child.stdin is not None
        child.stdin.write(framed(job))
        try:
            async with asyncio.timeout(TIMEOUT_S):
                # One by one: all together they would be in memory three times over.
                return tuple([await read_step() for _ in range(job.terms.steps)])
        except (EOFError, TimeoutError, ValueError):
            raise TrainingError("the training process ended or hung without a result") from None

    try:
        yield train
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.communicate()


async def train_if_due(shell: Shell, train: Train) -> None:
    core = shell.core
    assert isinstance(core, VehicleCore)
    if core.battery and core.battery.trainee:
        if assignment := core.battery.assignment():
            core.battery.trainee.hand_in(assignment, await train(assignment.job))
        shell.advance()


async def _train_once(job: Job) -> Steps:
    async with training_child() as train:
        return await train(job)


async def keep_training(shell: Shell) -> None:
    context = shell.core.context
    if not can_train():
        await asyncio.Event().wait()
    while True:
        await asyncio.sleep(LOOK_TICKS * context.federation.schedule.tick_s)
        try:
            await train_if_due(shell, _train_once)
        except (TrainingError, OSError) as error:
            context.log.error("%s; trying again in an hour", error)
            await asyncio.sleep(RETRY_S)
