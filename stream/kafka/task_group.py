"""Run tasks together, and end them all when one fails."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from spamicity.errors import SpamicityError

Job = Coroutine[Any, Any, None]


class FailFastTaskGroup:
    """Works like asyncio's TaskGroup, but no task can hang it or leave it unnoticed.

    A TaskGroup waits for ever on a task that swallows its cancellation, and carries on without one
    that meets another's. Code under aiokafka can do both.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = asyncio.Event()
        self._fault: BaseException | None = None

    def start(self, job: Job) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        if self._ended.is_set():
            task.cancel()
        self._tasks.add(task)
        task.add_done_callback(self._note_end)
        return task

    def end(self) -> None:
        self._ended.set()

    async def wait(self) -> None:
        """Wait for `end` or the first fault, cancel every task, and raise that fault."""
        try:
            await self._ended.wait()
        finally:
            self.end()
            for task in self._tasks:
                task.cancel()
        if self._fault:
            raise self._fault

    def _note_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        fault = SpamicityError("a task was cancelled") if task.cancelled() else task.exception()
        if fault and not self._ended.is_set():
            self._fault = fault
            self.end()
