"""Running coroutines side by side without ever losing a cancellation.

A TaskGroup drops its own cancellation if a child fails at that moment, and before Python 3.12
`wait_for`, which aiomqtt uses, drops one that meets a result. Either would leave a daemon deaf to
SIGTERM, or stuck on a dead connection.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

CANCEL_AGAIN_S = 1.0


async def race(*coroutines: Coroutine[Any, Any, object]) -> int:
    """Run until one ends, and stop the rest. Raises what ended it, or else returns its index."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=CANCEL_AGAIN_S)
        # What goes wrong on the way out is of no interest, and would otherwise be logged.
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in ended:
        task.result()
    return min(map(tasks.index, ended))
