"""The loop: fetch, judge, publish, wait for the broker's acknowledgement, and only then commit.

A session lasts until a stop or the first fault. It repairs nothing: the service starts another,
with new clients, from the committed offsets. So no fault can make it pass over a record.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from spamicity.kernels import Int64s
from spamicity.scorer import Judgement
from spamicity.verdicts import Reject, Tombstone, Verdict
from stream.kafka.delivery import Acknowledgement
from stream.kafka.event_loop import let_requests_out
from stream.kafka.positions import Jump, Positions
from stream.kafka.task_group import FailFastTaskGroup, Job
from stream.kafka.wire.fetching import SMALLEST_BACKLOG, Fetched
from stream.kafka.wire.records import Records
from stream.service.judge import Judge
from stream.service.metrics import Metrics
from stream.service.offsets import OffsetTracker
from stream.service.outcomes import OutcomeCounter
from stream.service.probes import Health

_MAX_BATCH_RECORDS = 4096
_BATCHES_IN_FLIGHT = 2

log = logging.getLogger(__name__)


class Source(Protocol):
    """The input topic, as one member of a consumer group sees it. Any fault raises."""

    async def stay_in_group(self, session: "Session") -> None:
        """Join the group, and tell the session of each rebalance. This never returns."""

    def partition_count(self) -> int:
        """Return the number of partitions that the topic has."""

    async def find_starts(self, partitions: Collection[int]) -> Positions:
        """Return the group's committed positions, or else the partitions' beginnings."""

    def assign(self, starts: Positions) -> None:
        """Read these partitions from these positions, and drop whatever was fetched before."""

    async def wait(self) -> None:
        """Wait until `take` may have something."""

    def take(self) -> Fetched | None:
        """Return the next records without waiting."""

    async def commit(self, positions: Positions) -> None:
        """Store the group's positions. This fails if we are no longer a member."""

    def close(self) -> None:
        """Stop fetching."""


class Sink(Protocol):
    """The verdict and dead-letter topics. Any fault raises."""

    async def publish(
        self, records: Records, outcomes: Sequence[Verdict | Reject | Tombstone]
    ) -> list[Acknowledgement]:
        """Queue the outcomes in order. They are not yet safe when this returns."""

    async def confirm(self, acknowledgements: list[Acknowledgement]) -> None:
        """Return once the broker has stored all that these stand for."""


@dataclass(frozen=True)
class ServiceState:
    """Holds the parts of the service that outlive a session."""

    judge: Judge
    outcomes: OutcomeCounter
    metrics: Metrics
    health: Health
    on_assigned: Callable[[Collection[int], int], None] = lambda held, partition_count: None
    """This is told the input partitions that we now hold, and how many the topic has."""


@dataclass(frozen=True)
class _InFlight:
    judgement: Judgement
    timestamps: Int64s
    acknowledgements: list[Acknowledgement]
    ends: Positions


class Session:
    """Runs `_consume`, `_acknowledge` and `_keep_committing` as the stages of a pipeline."""

    def __init__(
        self,
        source: Source,
        sink: Sink,
        state: ServiceState,
        session_timeout: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source, self._sink, self._state, self._clock = source, sink, state, clock
        self._in_flight: asyncio.Queue[_InFlight] = asyncio.Queue(_BATCHES_IN_FLIGHT)
        self._handling = asyncio.Lock()
        self._committing = asyncio.Lock()
        self._commit_due = asyncio.Event()
        self._tasks = FailFastTaskGroup()
        self.offsets = OffsetTracker(session_timeout)
        self.joined = False
        self.has_delivered = False

    async def run(self, stopping: asyncio.Event, *other_jobs: Job) -> None:
        """Serve until a stop, then commit all that was published. A fault in any job raises."""
        stages = self._consume(), self._acknowledge(), self._keep_committing()
        for job in (self._source.stay_in_group(self), *stages, self._finish(stopping), *other_jobs):
            self._tasks.start(job)
        with closing(self._source):
            await self._tasks.wait()

    def partitions_assigned(self, partitions: Collection[int]) -> None:
        """Begin to read these partitions. This returns at once, so that heartbeats can start."""
        self._tasks.start(self._take_over(partitions))

    async def partitions_revoked(self) -> None:
        """Finish and commit the batches in flight. A fault ends the session, and is not raised."""
        await asyncio.wait([self._tasks.start(self._hand_over())])

    async def _consume(self) -> None:
        while True:
            await self._source.wait()
            async with self._handling:
                fetched = self._source.take()
                if fetched:
                    await self._handle(fetched)

    async def _handle(self, fetched: Fetched) -> None:
        records, ends, jumps = fetched
        self.offsets.note_fetched(ends)
        for jump in jumps:
            _report(jump, self._state.metrics)
        while len(records) > _MAX_BATCH_RECORDS:  # A compressed batch can hold many more.
            await self._judge_and_publish(records[:_MAX_BATCH_RECORDS], {})
            records = records[_MAX_BATCH_RECORDS:]
        await self._judge_and_publish(records, ends)

    async def _judge_and_publish(self, records: Records, ends: Positions) -> None:
        if len(records) >= SMALLEST_BACKLOG:  # Judging so many blocks the loop for a while.
            await let_requests_out()
        judgement = await self._state.judge.records(records)
        if self.offsets.membership_is_in_doubt(self._clock()):
            await self._commit()  # A replica that was frozen must not overwrite its successor.
        sent = await self._sink.publish(records, judgement.outcomes)
        await self._in_flight.put(_InFlight(judgement, records.timestamps, sent, ends))

    async def _acknowledge(self) -> None:
        """Take batches in order, as an offset is safe only when all before it are."""
        while True:
            batch = await self._in_flight.get()
            await self._sink.confirm(batch.acknowledgements)
            self.offsets.note_acknowledged(batch.ends)
            self._commit_due.set()
            self.has_delivered = self._state.health.broker_reached = True
            self._state.outcomes.add(batch.judgement, batch.timestamps, time.time())
            self._state.health.note_progress()
            self._in_flight.task_done()

    async def _keep_committing(self) -> None:
        while True:
            await self._commit_due.wait()
            await asyncio.sleep(self.offsets.seconds_until_commit(self._clock()))
            await self._commit()

    async def _commit(self) -> None:
        async with self._committing:
            self._commit_due.clear()
            positions, asked_at = self.offsets.acknowledged, self._clock()
            if positions:
                await self._source.commit(positions)
                self.offsets.note_committed(positions, asked_at)

    async def _drain(self) -> None:
        await self._in_flight.join()
        if self.offsets.has_uncommitted_work:
            await self._commit()

    async def _finish(self, stopping: asyncio.Event) -> None:
        await stopping.wait()
        await self._handling.acquire()  # It is never released, so that no further batch begins.
        await self._drain()
        self._tasks.end()

    async def _take_over(self, partitions: Collection[int]) -> None:
        async with self._handling:
            self._assign(await self._source.find_starts(partitions))
            self.joined = True
        self._state.on_assigned(partitions, self._source.partition_count())
        log.info("partitions assigned", extra={"partitions": sorted(partitions)})

    async def _hand_over(self) -> None:
        async with self._handling:
            self.joined = False
            await self._drain()
            async with self._committing:
                self._assign({})

    def _assign(self, starts: Positions) -> None:
        self.offsets.assign(starts)
        self._source.assign(starts)


def _report(jump: Jump, metrics: Metrics) -> None:
    """Count and log a move that yielded no records."""
    details = {"partition": jump.partition, "from_offset": jump.start, "offset": jump.end}
    passed_over = max(jump.end - jump.start, 0)
    match jump.cause:
        case "out_of_range":
            metrics.offset_resets.inc()
            metrics.expired.inc(passed_over)
            details["expired"] = passed_over
            log.warning("offset out of range; reading from the partition's start", extra=details)
        case "truncated":
            metrics.offset_resets.inc()
            log.warning("the log was truncated; reading what took its place", extra=details)
        case "oversized":
            metrics.oversized.inc(passed_over)
            log.error("a batch expands past the limit, and is passed over", extra=details)
