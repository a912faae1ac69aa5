import asyncio
from contextlib import suppress

import pytest

from spamicity.errors import SpamicityError
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.task_group import FailFastTaskGroup


async def stubborn():
    for _ in range(3):
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


async def failing():
    raise OSError("lost")


async def meeting_a_cancellation():
    shared = asyncio.Future()
    shared.cancel()
    await shared


@pytest.mark.parametrize(
    ("job", "fault"), [(failing, OSError), (meeting_a_cancellation, SpamicityError)]
)
def test_a_task_that_falls_ends_the_group_though_another_ignores_cancellation(job, fault):
    async def main():
        group = FailFastTaskGroup()
        for each in (stubborn, job):
            group.start(each())
        async with asyncio.timeout(10):
            await group.wait()

    with pytest.raises(fault) as raised:
        run_then_abandon(main())
    assert not isinstance(raised.value, TimeoutError)


def test_a_task_that_finishes_does_not_end_the_group_and_none_starts_after_the_end():
    async def main():
        group = FailFastTaskGroup()
        waiting = asyncio.create_task(group.wait())
        await group.start(asyncio.sleep(0.01))
        assert not waiting.done()
        group.end()
        await waiting
        late = group.start(failing())
        await asyncio.wait([late])
        assert late.cancelled()

    run_then_abandon(main())
