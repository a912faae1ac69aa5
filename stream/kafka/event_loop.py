"""Run a coroutine on an event loop that nothing outlives, and keep such a loop responsive."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_CANCELLATIONS = 10
_TURNS_TO_SEND_REQUESTS = 8
_GIL_SWITCH_SECONDS = 0.0005
_Result = TypeVar("_Result")


def run_then_abandon(main: Coroutine[Any, Any, _Result]) -> _Result:
    """Work like `asyncio.run`, but do not wait on tasks that ignore a cancellation.

    aiokafka's tasks retry for ever, and one left running could send an old verdict after a new one.
    """
    loop = new_event_loop()
    try:
        return loop.run_until_complete(main)
    finally:
        for _ in range(_CANCELLATIONS):
            tasks = asyncio.all_tasks(loop)
            if tasks:
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=0.05))
        loop.close()


async def let_requests_out() -> None:
    """Give way until the requests that other tasks have begun are on their sockets."""
    for _ in range(_TURNS_TO_SEND_REQUESTS):
        await asyncio.sleep(0)


def switch_threads_quickly() -> None:
    """Let another thread hold up an event loop for a tenth of the time that Python allows."""
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
