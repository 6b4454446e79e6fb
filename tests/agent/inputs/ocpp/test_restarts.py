import asyncio
import errno
import signal

import pytest

from agent.inputs.ocpp import restarts
from common.database import naming_errors
from common.errors import InputError
from common.stopping import stop_signal


@pytest.fixture
def run(monkeypatch):
    """Runs a core that takes the next step each time. Gives the pauses between them."""
    pauses = []

    async def pause(seconds, *_):
        pauses.append(seconds)

    def run_steps(*steps):
        remaining = iter(steps)
        restarts.keep_running(lambda feed: next(remaining)(), lambda: True)
        assert next(remaining, None) is None
        return pauses

    monkeypatch.setattr(restarts, "_pause", pause)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    stop_signal()
    yield run_steps
    stop_signal.cache_clear()
    signal.set_wakeup_fd(-1)
    for number, handler in handlers.items():
        signal.signal(number, handler)


def bug():
    raise ExceptionGroup("tasks", [ZeroDivisionError()])


def bad_config():
    raise InputError("key.json: No such file")


def full_disk():
    with naming_errors("state.sqlite"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_bad_config_ends_only_the_first_core(run):
    with pytest.raises(InputError, match=r"key\.json"):
        run(bad_config)
    assert run(full_disk, bad_config, lambda: None) == [0.25, 0.5]


def test_a_bug_is_logged_and_tried_again_ever_more_slowly(run, caplog):
    assert run(*[bug] * 8, lambda: None) == [0.25, 0.5, 1, 2, 4, 8, 15, 15]
    assert "ZeroDivisionError" in caplog.text


def test_a_stop_that_comes_as_the_core_fails_is_not_lost(run):
    async def fail_on_being_stopped():
        signal.raise_signal(signal.SIGTERM)
        await stop_signal().wait()
        bug()

    assert run(lambda: asyncio.run(fail_on_being_stopped())) == []
