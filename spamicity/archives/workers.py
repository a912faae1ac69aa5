"""Run jobs on all cores, with few of them waiting and no process left behind."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Protocol, TypeVar

from spamicity.errors import SpamicityError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Workers(Protocol):
    def __call__(
        self, work: Callable[[_Job], _Result], jobs: Iterable[_Job], /
    ) -> Iterator[_Result]:
        """Like map, but results come in any order."""


@contextmanager
def open_workers(count: int) -> Iterator[Workers]:
    """One worker is this process. More end with the block, or with this process, at once."""
    if count == 1:
        yield lambda work, jobs: map(work, jobs)
        return
    context = multiprocessing.get_context("spawn")  # Forking a process that has threads can hang.
    lifeline, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, _start_worker, (lifeline,))

    def run(work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        pending: set[Future[_Result]] = set()
        for job in jobs:
            pending.add(pool.submit(work, job))
            if len(pending) > 2 * count:
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(pending))

    with lifeline, held_end:
        try:
            yield run
            pool.shutdown()
        except BrokenProcessPool:
            raise SpamicityError(
                "a worker process was killed, perhaps for lack of memory: try fewer --jobs"
            ) from None
        finally:
            held_end.close()
            pool.shutdown()


def _start_worker(lifeline: Connection) -> None:
    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which reports it.
    threading.Thread(target=exit_when_cut, daemon=True).start()
