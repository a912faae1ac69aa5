"""Run jobs in this process, on local processes or on a Dask cluster, and leave none behind."""

import operator
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, as_completed, wait
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from spamicity.errors import SpamicityError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Workers(Protocol):
    def __call__(
        self, work: Callable[[_Job], _Result], jobs: Iterable[_Job], /
    ) -> Iterator[_Result]:
        """Work on each job, and yield the results in any order."""


def in_this_process(work: Callable[[_Job], _Result], jobs: Iterable[_Job], /) -> Iterator[_Result]:
    return map(work, jobs)


@contextmanager
def open_processes(count: int) -> Iterator[Workers]:
    """Start local workers, which end as soon as the block or this process does.

    A count of 1 starts no process.
    """
    if count == 1:
        yield in_this_process
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")  # Forking a process that has threads can hang.
    parent_alive, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, _start_worker, (parent_alive,))

    def run(work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        pending: set[Future[_Result]] = set()
        for job in jobs:
            pending.add(pool.submit(work, job))
            if len(pending) > 2 * count:  # Jobs can hold pages, so only a few may wait.
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(pending))

    with parent_alive, held_end:
        try:
            yield run
            pool.shutdown()
        except BrokenExecutor:
            raise SpamicityError(
                "a worker process was killed, perhaps for lack of memory: try fewer --jobs"
            ) from None
        finally:
            held_end.close()
            pool.shutdown()


def _start_worker(parent_alive: "Connection") -> None:
    def exit_when_pipe_closes() -> None:
        parent_alive.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which reports it.
    threading.Thread(target=exit_when_pipe_closes, daemon=True).start()


@contextmanager
def open_cluster(address: str, notify: Callable[[str], None]) -> Iterator[Workers]:
    """Connect to a Dask scheduler. Dask gives the jobs of a worker that dies to the others."""
    distributed: Any = import_module("distributed")  # It is optional, and has few annotations.

    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpamicityError(
            f"cannot reach a Dask scheduler at {address} ({error}): check --cluster"
        ) from None

    def run(work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> Iterator[_Result]:
        # Dask looks inside a job's tuples and lists, and rebuilds them. A partial hides them.
        calls = [partial(work, job) for job in jobs]
        key = f"extract-{uuid.uuid4().hex}"
        # We keep no finished future, as Dask would compute it again if its worker died.
        finished = distributed.as_completed(
            client.map(operator.call, calls, key=key, pure=False), loop=client.loop
        )
        for future in finished:
            yield future.result()

    with client:
        if not client.nthreads():
            notify(f"The cluster at {address} has no workers yet. Waiting for them.")
        try:
            yield run
        except distributed.KilledWorker:
            raise SpamicityError(
                "one job ended several workers, perhaps for lack of memory: see their logs"
            ) from None
        except distributed.client.FutureCancelledError as error:
            raise SpamicityError(f"the cluster at {address} dropped the work ({error})") from None
