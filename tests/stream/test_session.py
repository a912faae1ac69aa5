"""The commit order, against a broker in memory. test_faults.py has the same on a real one."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from spamicity import Registry
from spamicity.records.json_record import encode_record
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.positions import Position
from stream.service.judge import Judge
from stream.service.layouts import Layouts
from stream.service.metrics import Metrics
from stream.service.offsets import SECONDS_BETWEEN_COMMITS, OffsetTracker
from stream.service.outcomes import OutcomeCounter
from stream.service.probes import Health
from stream.service.reload import Models
from stream.service.session import ServiceState, Session
from tests.kafka.clients import Record
from tests.models import voting_model
from tests.stream.in_memory import MemoryBroker

SESSION_TIMEOUT = 10


def records(count):
    return [Record(None, encode_record(f"h{n}.example", "abcd", [1] * 4)) for n in range(count)]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    registry, metrics = Registry(tmp_path_factory.mktemp("models")), Metrics()
    registry.publish(voting_model())
    judge = Judge(Models(registry, "none", metrics), Layouts(registry), None, metrics)
    return ServiceState(judge, OutcomeCounter(metrics), metrics, Health(60))


@asynccontextmanager
async def serving(broker, state, clock=lambda: 0):
    """Run a session, and stop it at the end of the block."""
    session, stopping = Session(broker, broker, state, SESSION_TIMEOUT, clock), asyncio.Event()
    running = asyncio.create_task(session.run(stopping))

    async def until(condition):
        async with asyncio.timeout(120):
            while not (condition() or running.done()):
                await asyncio.sleep(0)

    yield session, until
    stopping.set()
    await running


async def serve_everything(broker, state):
    async with serving(broker, state) as (_, until):
        await until(lambda: len(broker.records) - 1 in broker.stored)


async def let_everything_run():
    for _ in range(100):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("step", "call"),
    [("join", 1), ("find_starts", 1)]
    + [(step, call) for step in ("fetch", "publish", "acknowledge", "commit") for call in (1, 2)],
)
def test_a_failed_step_ends_the_session_and_the_next_one_loses_nothing(state, step, call):
    broker = MemoryBroker(records(9))
    broker.failures[step] = call
    with pytest.raises(OSError, match=f"{step} failed"):
        run_then_abandon(serve_everything(broker, state))
    assert broker.committed < 9
    broker.stored = [offset for offset in broker.stored if offset < broker.committed]
    run_then_abandon(serve_everything(broker, state))
    assert (broker.stored, broker.committed) == ([*range(9)], 9)


def test_a_failure_to_judge_commits_nothing(state, monkeypatch):
    monkeypatch.setattr(Judge, "records", lambda *_: 1 / 0)
    broker = MemoryBroker(records(3))
    with pytest.raises(ZeroDivisionError):
        run_then_abandon(serve_everything(broker, state))
    assert (broker.published, broker.committed) == ([], 0)


def test_without_acknowledgements_fetching_pauses_and_a_rebalance_waits(state):
    broker = MemoryBroker(records(100))
    broker.acknowledging = False

    async def main():
        async with serving(broker, state) as (session, until):
            await until(lambda: broker.published)
            await let_everything_run()
            assert (len(broker.published), broker.committed) == (8, 0)
            revoking = asyncio.create_task(session.partitions_revoked())
            await let_everything_run()
            assert not revoking.done()
            broker.acknowledging = True
            await revoking
            assert broker.committed == 8
            await let_everything_run()
            assert len(broker.published) == 8

    run_then_abandon(main())


def test_a_replica_that_was_replaced_while_frozen_publishes_nothing_more(state):
    broker, now = MemoryBroker(records(2)), [0]

    async def main():
        async with serving(broker, state, lambda: now[0]) as (_, until):
            await until(lambda: broker.committed == 2)
            now[0] += SESSION_TIMEOUT
            broker.failures["commit"] = broker.calls["commit"] + 1
            broker.records += records(2)
            await until(lambda: len(broker.published) > 2)

    with pytest.raises(OSError, match="commit failed"):
        run_then_abandon(main())
    assert broker.published == [0, 1]


def test_a_fetch_that_is_judged_in_parts_is_not_committed_before_its_last_part(state):
    broker = MemoryBroker(records(5000), records_a_fetch=5000)
    broker.failures["acknowledge"] = 2
    with pytest.raises(OSError, match="acknowledge failed"):
        run_then_abandon(serve_everything(broker, state))
    assert (len(broker.stored), broker.committed) == (4096, 0)


def test_the_tracker_has_work_until_what_was_fetched_is_committed():
    tracker, end = OffsetTracker(SESSION_TIMEOUT), {1: Position(9, 2)}
    tracker.assign({0: Position(0), 1: Position(5)})
    assert not tracker.has_uncommitted_work
    tracker.note_fetched(end)
    tracker.note_committed(tracker.acknowledged, asked_at=0)
    assert tracker.has_uncommitted_work
    tracker.note_acknowledged(end)
    assert tracker.acknowledged == {0: Position(0), 1: Position(9, 2)}
    tracker.note_committed(tracker.acknowledged, asked_at=1)
    assert not tracker.has_uncommitted_work


def test_the_tracker_spaces_commits_and_doubts_membership_after_half_a_timeout():
    tracker = OffsetTracker(SESSION_TIMEOUT)
    assert (tracker.seconds_until_commit(0), tracker.membership_is_in_doubt(0)) == (0, True)
    tracker.note_committed({}, asked_at=100)
    assert tracker.seconds_until_commit(100) == pytest.approx(SECONDS_BETWEEN_COMMITS)
    assert tracker.seconds_until_commit(101) == 0
    assert [tracker.membership_is_in_doubt(now) for now in (104, 106)] == [False, True]
