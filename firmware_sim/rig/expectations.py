"""What a scenario expects of a member, and what the rig expects of every run."""

import signal
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Any

import msgspec

from common.errors import InputError
from firmware_sim.hardware.charger_messages import CARD
from firmware_sim.rig.bench import Bench
from firmware_sim.rig.devices import Device, StepFailedError, until
from firmware_sim.rig.machines import LocalMachine
from firmware_sim.rig.scenario import Expect, Question


async def answer_of(device: Device, question: Question) -> Any:
    """Raises InputError if the member turns it down, or does not answer."""
    return (
        device.hardware() if question == "hardware" else await device.daemon.machine.ask(question)
    )


def _picked(answer: Any, path: str) -> Any:
    """Raises LookupError."""
    for key in filter(None, path.split(".")):
        if isinstance(answer, list) and key.isdecimal():
            answer = answer[int(key)]
        elif isinstance(answer, dict):
            answer = answer[key]
        else:
            raise LookupError(key)
    return answer


def _holds(step: Expect, value: object) -> bool:
    if step.between is not None:
        return isinstance(value, int | float) and step.between[0] <= value <= step.between[1]
    if step.has is not None:
        return isinstance(value, str | list | dict) and step.has in value
    # To Python, false is 0.
    is_alike = isinstance(value, bool) == isinstance(step.equals, bool)
    return step.refused is None and is_alike and value == step.equals


async def expect(device: Device, step: Expect, patience_s: float) -> None:
    """It has to come true within the patience, in real time."""
    seen = "there was no answer"

    async def holds() -> bool:
        nonlocal seen
        try:
            value = _picked(await answer_of(device, step.ask), step.value)
        except InputError as error:
            seen = f"it was refused: {error}"
            return step.refused is not None and step.refused in str(error)
        except LookupError:
            seen = f"the answer had no {step.value}"
            return False
        seen = f"it was {value!r:.300}"
        return _holds(step, value)

    try:
        await until("it", holds, step.within_s or patience_s)
    except StepFailedError:
        raise StepFailedError(seen) from None


def _damage(device: Device) -> list[str]:
    machine, damage = device.daemon.machine, []
    for path in machine.folder.glob("*.sqlite") if isinstance(machine, LocalMachine) else ():
        try:
            with closing(sqlite3.connect(path)) as database:
                (verdict,) = database.execute("PRAGMA integrity_check").fetchone()
        except sqlite3.DatabaseError as error:
            verdict = str(error)
        damage += [] if verdict == "ok" else [f"{device.name}'s {path.name}: {verdict}"]
    return damage


async def closing_checks(bench: Bench) -> AsyncIterator[tuple[str, list[str]]]:
    """Stops every daemon. Gives each check's name, and what is against it."""
    devices = list(bench.devices.values())
    yield "no daemon ended by itself", [d.name for d in devices if d.daemon.crashes]
    unclean = []
    for device in reversed(devices):
        last_status = msgspec.json.encode(await device.status() if device.should_answer else {})
        device.daemon.log.with_suffix(".json").write_bytes(msgspec.json.format(last_status))
        number = signal.SIGTERM if device.should_answer else signal.SIGKILL
        status = await device.daemon.stop(number, bench.scenario.patience_s)
        unclean += [f"{device.name}: status {status}"] if status and device.should_answer else []
    yield "each daemon stops cleanly", unclean
    logs = {device.name: device.daemon.log.read_text(errors="replace") for device in devices}
    yield "no log has a traceback", [name for name, log in logs.items() if "Traceback" in log]
    yield "no log has a card's id", [name for name, log in logs.items() if CARD in log]
    yield "nothing was sent on a car's bus", [v.name for v in bench.vehicles if v.transmitted]
    yield "every database is whole", [each for device in devices for each in _damage(device)]
