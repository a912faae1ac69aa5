"""The loop: fetch, judge, publish, and commit what the broker has acknowledged.

A session lasts until a stop or the first fault. It repairs nothing: the service starts another,
with new clients, from the committed offsets. So no fault can make it pass over a record.
"""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from spamicity.kernels import Int64s
from spamicity.scorer import Judgement
from stream.kafka.connection import deadline
from stream.kafka.delivery import Acknowledgement
from stream.kafka.wire.fetching import Fetched, Fetcher, Offsets
from stream.kafka.wire.record_batches import RecordBatch
from stream.kafka.wire.records import Corrupt, Records
from stream.service.crew import Crew, Job
from stream.service.judge import Judge
from stream.service.metrics import Metrics
from stream.service.probes import Health
from stream.service.publisher import Publisher
from stream.service.settings import Config
from stream.service.tally import Tally

_MOST_RECORDS = 4096
_MOST_MS_AHEAD = 3_600_000  # As Kafka 4 allows by default. Earlier brokers allow any.
_BATCHES_IN_FLIGHT = 2
_FETCH_WAIT_MS, _POLL_MS = 500, 1000
_SECONDS_BETWEEN_COMMITS = 0.2
_SMALLEST_BACKLOG = 256
_TURNS_TO_SEND_REQUESTS = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lasting:
    """What outlives a session."""

    judge: Judge
    tally: Tally
    metrics: Metrics
    health: Health


@dataclass(frozen=True)
class _InFlight:
    judgement: Judgement
    timestamps: Int64s
    acknowledgements: list[Acknowledgement]
    next_offsets: Offsets


class Session(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        publisher: Publisher,
        lasting: Lasting,
        config: Config,
    ) -> None:
        self._consumer, self._publisher, self._lasting = consumer, publisher, lasting
        self._kafka, self._session_timeout = config.kafka, config.serve.session_timeout
        self._topic = config.topics.input_topic
        self._fetcher = Fetcher(consumer, self._topic, _FETCH_WAIT_MS, _report, self._note_reset)
        self._in_flight: asyncio.Queue[_InFlight] = asyncio.Queue(_BATCHES_IN_FLIGHT)
        self._handling = asyncio.Lock()
        self._committing = asyncio.Lock()
        self._commit_due = asyncio.Event()
        self._crew = Crew()
        self._member_at = -float("inf")
        self._fetched: dict[int, int] = {}
        self._acknowledged: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self.joined = False
        self.has_delivered = False

    @property
    def has_uncommitted_work(self) -> bool:
        return self._fetched != self._committed

    @property
    def acknowledged(self) -> dict[TopicPartition, int]:
        """For each partition held, the offset up to which every record has its outcome."""
        return self._by_place(self._acknowledged)

    async def run(self, stopping: asyncio.Event, beside: Job) -> None:
        """Returns after a stop, with everything that was published committed. A fault raises."""
        loop = self._stay_in_group(), self._consume(), self._acknowledge(), self._keep_committing()
        for job in (*loop, self._finish(stopping), beside):
            self._crew.start(job)
        with closing(self._fetcher):
            await self._crew.wait()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        # aiokafka only logs what is raised here, so the work is a task that can end the session.
        await asyncio.wait([self._crew.start(self._hand_over())])

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._crew.start(self._take_over(assigned))  # Heartbeats start only once this returns.

    async def _stay_in_group(self) -> None:
        """The paused consumer gives no records, but raises the group's faults when polled."""
        while True:
            await self._consumer.getmany(timeout_ms=_POLL_MS)

    async def _consume(self) -> None:
        while True:
            await self._fetcher.wait()
            async with self._handling:
                if fetched := self._fetcher.take():
                    await self._handle(fetched)

    async def _handle(self, fetched: Fetched) -> None:
        records, next_offsets = fetched
        self._fetched |= next_offsets
        # One without a time would lose to every verdict, and one from the future win for ever.
        times, now = records.timestamps, time.time_ns() // 1_000_000
        times[(times < 0) | (times > now + _MOST_MS_AHEAD)] = now
        while len(records) > _MOST_RECORDS:  # A compressed batch can hold any number.
            await self._judge_and_publish(records[:_MOST_RECORDS], {})
            records = records[_MOST_RECORDS:]
        await self._judge_and_publish(records, next_offsets)

    async def _judge_and_publish(self, records: Records, next_offsets: Offsets) -> None:
        if len(records) >= _SMALLEST_BACKLOG:
            await _let_requests_out()
        judgement = await self._lasting.judge(records.messages, records.timestamps.tolist())
        await self._confirm_membership()
        async with deadline(self._kafka, "publish verdicts"):
            sent = await self._publisher.publish(records, judgement.outcomes)
        await self._in_flight.put(_InFlight(judgement, records.timestamps, sent, next_offsets))

    async def _acknowledge(self) -> None:
        """Batches are taken in order, so an offset is safe only when all before it are."""
        while True:
            batch = await self._in_flight.get()
            async with deadline(self._kafka, "publish verdicts"):
                await asyncio.gather(*batch.acknowledgements)
            self._acknowledged |= batch.next_offsets
            self.has_delivered = self._lasting.health.broker_reached = True
            self._commit_due.set()
            self._lasting.tally.add(batch.judgement, batch.timestamps, time.time())
            self._lasting.health.note_progress()
            self._in_flight.task_done()

    async def _keep_committing(self) -> None:
        while True:
            await self._commit_due.wait()
            await self._commit()
            await asyncio.sleep(_SECONDS_BETWEEN_COMMITS)

    async def _commit(self) -> None:
        async with self._committing, deadline(self._kafka, "commit offsets"):
            self._commit_due.clear()
            if offsets := dict(self._acknowledged):
                asked_at = time.monotonic()
                await self._consumer.commit(self._by_place(offsets))
                self._committed, self._member_at = offsets, asked_at

    async def _confirm_membership(self) -> None:
        """A replica that was frozen may have been replaced. Only a member's commit succeeds."""
        if time.monotonic() - self._member_at > self._session_timeout / 2:
            await self._commit()

    async def _settle(self) -> None:
        await self._in_flight.join()
        if self.has_uncommitted_work:
            await self._commit()

    async def _finish(self, stopping: asyncio.Event) -> None:
        await stopping.wait()
        await self._handling.acquire()  # For good, so that no further batch begins.
        await self._settle()
        self._crew.end()

    async def _take_over(self, assigned: Collection[TopicPartition]) -> None:
        async with self._handling, deadline(self._kafka, "find where to start reading"):
            offsets = await asyncio.gather(*map(self._consumer.committed, assigned))
            starts = dict(zip(assigned, offsets, strict=True))
            unread = [place for place, offset in starts.items() if offset is None]
            starts |= await self._consumer.beginning_offsets(unread)
            self._hold({place.partition: offset for place, offset in starts.items()})
            self.joined = True
        log.info("partitions assigned", extra={"partitions": sorted(self._fetched)})

    async def _hand_over(self) -> None:
        async with self._handling:
            self.joined = False
            await self._settle()
            async with self._committing:
                self._hold({})

    def _hold(self, starts: Offsets) -> None:
        self._fetched, self._acknowledged, self._committed = (dict(starts) for _ in range(3))
        self._fetcher.assign(starts)

    def _note_reset(self, jump: RecordBatch) -> None:
        expired = max(jump.next_offset - jump.start, 0)
        self._lasting.metrics.offset_resets.inc()
        self._lasting.metrics.expired.inc(expired)
        details = {"partition": jump.partition, "offset": jump.next_offset, "expired": expired}
        log.warning("offset out of range; reading from the partition's start", extra=details)

    def _by_place(self, offsets: Offsets) -> dict[TopicPartition, int]:
        return {TopicPartition(self._topic, number): at for number, at in offsets.items()}


def _report(corrupt: Corrupt) -> None:
    log.error("a partition is held up", extra={"error": str(corrupt)})


async def _let_requests_out() -> None:
    """Judging a backlog blocks the loop, so first send the next fetch and the last batch."""
    for _ in range(_TURNS_TO_SEND_REQUESTS):
        await asyncio.sleep(0)
