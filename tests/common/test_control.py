import asyncio
import socket
from contextlib import ExitStack

import pytest

from common import control


@pytest.mark.parametrize("turns", range(6))
async def test_a_connection_that_comes_as_the_daemon_fails_is_closed_quietly(
    tmp_path_factory, caplog, turns
):
    async def fail(_):
        raise OSError("disk full")

    async def connect_twice():
        async with control.serve(path, control.Status, fail):
            first.connect(str(path))
            first.sendall(b'{"type": "status"}\n')
            for _ in range(turns):
                await asyncio.sleep(0)
            second.connect(str(path))
            await asyncio.Event().wait()

    path = tmp_path_factory.mktemp("s") / "s"
    with ExitStack() as stack:
        first, second = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        with pytest.RaisesGroup(pytest.RaisesExc(OSError, match="disk full")):
            await connect_twice()
        await asyncio.sleep(0.01)
    assert caplog.text == ""
