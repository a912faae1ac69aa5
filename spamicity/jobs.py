"""What long jobs share: the machine's cores, threads, and reports of progress."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def silent(stage: str, done: int, total: int) -> None:
    """Report no progress."""


def core_count() -> int:
    """Count the cores that this process may use, which a container or `taskset` can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int
) -> Iterator[_Result]:
    """Work on the items in threads, and give the results in the order of the items.

    Kernels release the GIL, so this uses every core. An error drops the work not yet begun.
    """
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
