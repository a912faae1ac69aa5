"""Notices and progress, all on stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Bars

from spamicity.jobs import Progress

_SECONDS_BETWEEN_LOG_LINES = 10


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show each stage with its time remaining: as a bar on a terminal, else as occasional lines."""
    console = Console(stderr=True)
    with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task("", visible=False)
        current_stage, logged_at = "", time.monotonic()

        def show(stage: str, done: int, total: int) -> None:
            nonlocal current_stage, logged_at
            if stage != current_stage:
                current_stage = stage
                bars.reset(task, description=stage, visible=True)
            bars.update(task, completed=done, total=total)
            seconds_left = bars.tasks[0].time_remaining
            due = time.monotonic() - logged_at > _SECONDS_BETWEEN_LOG_LINES
            if due and seconds_left and not console.is_terminal:
                logged_at = time.monotonic()
                notice(f"{stage}: {done / total:.0%}, about {seconds_left:.0f} s left")

        yield show
