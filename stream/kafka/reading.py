"""Read a topic up to where it ends now, outside any consumer group's rebalancing."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from itertools import groupby
from operator import attrgetter

import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings, check_connection, deadline, started
from stream.kafka.positions import Offsets, Position
from stream.kafka.topics import TopicRecreated, describe_topic
from stream.kafka.wire import admin
from stream.kafka.wire.client import client_of
from stream.kafka.wire.fetching import Fetched, Fetcher
from stream.kafka.wire.records import Corrupt, Record, Records

_FETCH_WAIT_MS = 100
_METADATA_AGE_MS = 10_000

log = logging.getLogger(__name__)


class TopicReader:
    """Sees committed records only. Each step fails after `broker_timeout` without progress."""

    def __init__(self, kafka: KafkaSettings, topic: str, consumer: AIOKafkaConsumer) -> None:
        self.kafka, self.topic, self._consumer = kafka, topic, consumer
        self.partitions: tuple[TopicPartition, ...] = ()
        self._topic_id: str | None = None
        self._reached: dict[int, Position] = {}

    async def topic_id(self) -> str | None:
        """Ask for the topic's id, which is None before Kafka 2.8. This raises MissingTopic."""
        return (await self._describe()).id

    async def refresh(self) -> None:
        """Take up the topic as it is now: it may have more partitions, or be a new one."""
        info = await self._describe()
        if info.id != self._topic_id:
            self._topic_id, self._reached = info.id, {}
        if len(info.leaders) != len(self.partitions):
            self.partitions = tuple(TopicPartition(self.topic, n) for n in sorted(info.leaders))
            self._consumer.assign(self.partitions)
            self._consumer.pause(*self.partitions)

    async def ends(self) -> Offsets:
        """Return the offset after each partition's last committed record."""
        await self.refresh()
        async with deadline(self.kafka, f"find the end of {self.topic}"):
            ends = await self._consumer.end_offsets(self.partitions)
        return {partition.partition: offset for partition, offset in ends.items()}

    async def offsets_at(self, timestamp_ms: int) -> Offsets:
        """Return the first offset at or after this time, for the partitions that have one."""
        times = dict.fromkeys(self.partitions, max(timestamp_ms, 0))
        async with deadline(self.kafka, f"search {self.topic} by time"):
            found = await self._consumer.offsets_for_times(times)
        return {place.partition: first.offset for place, first in found.items() if first}

    async def committed(self) -> Offsets:
        """Return the group's offset in the partitions where it has one."""
        async with deadline(self.kafka, f"fetch a group's offsets in {self.topic}"):
            places = {p.partition: await self._consumer.committed(p) for p in self.partitions}
        return {number: offset for number, offset in places.items() if offset is not None}

    async def commit(self, offsets: Offsets) -> None:
        async with deadline(self.kafka, f"commit offsets in {self.topic}"):
            await self._consumer.commit({self.partitions[n]: at for n, at in offsets.items()})

    async def batches(self, starts: Offsets, ends: Offsets) -> AsyncIterator[Records]:
        """Yield the records of the partitions in `ends` as columns, in each partition's order.

        A partition with no start is read from its first record. If its log was truncated since
        this reader last read it, the records that took the lost offsets come too. If the topic
        was made again since `ends` was called, TopicRecreated is raised after the last batch.
        """
        unread = {
            n: self._position(n, starts.get(n, 0)) for n in ends if starts.get(n, 0) < ends[n]
        }
        if not unread:
            return
        limits = np.array([ends.get(number, 0) for number in range(max(ends) + 1)])
        with closing(Fetcher(self._consumer, self.topic, _FETCH_WAIT_MS, self._give_up)) as fetcher:
            fetcher.assign(unread, ends)
            while any(position.offset < ends[number] for number, position in unread.items()):
                records, reached, _ = await self._next(fetcher)
                unread |= reached
                self._reached |= reached
                wanted = records.places[:, 1] < limits[records.places[:, 0]]
                if wanted.any():
                    yield records if wanted.all() else records[np.flatnonzero(wanted)]
        await self._check_same_topic()

    async def read(self, starts: Offsets, ends: Offsets) -> AsyncIterator[list[Record]]:
        """Yield what `batches` does, as runs of one partition's records."""
        async for records in self.batches(starts, ends):
            for _, run in groupby(records, attrgetter("partition")):
                yield list(run)

    def _position(self, partition: int, offset: int) -> Position:
        reached = self._reached.get(partition)
        return reached if reached and reached.offset == offset else Position(offset)

    async def _next(self, fetcher: Fetcher) -> Fetched:
        async with deadline(self.kafka, f"read {self.topic}"):
            fetched = fetcher.take()
            while not fetched:
                await fetcher.wait()
                fetched = fetcher.take()
                if not fetched:  # We may be waiting for offsets that a new topic does not have.
                    await self._check_same_topic()
        for cause, partition, start, end in fetched.jumps:
            if cause == "oversized":
                message = "%s: passed over offsets %d to %d of partition %d, an oversized batch"
                log.warning(message, self.topic, start, end - 1, partition)
        return fetched

    async def _check_same_topic(self) -> None:
        if await self.topic_id() != self._topic_id:
            raise TopicRecreated(f"{self.topic} was made again while it was read: try again")

    async def _describe(self) -> admin.TopicInfo:
        return await describe_topic(self.kafka, client_of(self._consumer), self.topic)

    def _give_up(self, corrupt: Corrupt) -> None:
        raise SpamicityError(f"cannot read {self.topic}: {corrupt}")


@asynccontextmanager
async def open_topic(
    kafka: KafkaSettings, topic: str, group: str | None = None
) -> AsyncIterator[TopicReader]:
    """Open a reader, or raise MissingTopic.

    The group is never joined: it only names the offsets of `committed` and `commit`.
    """
    kafka = await check_connection(kafka)
    consumer = kafka.new_client(
        AIOKafkaConsumer,
        group_id=group,
        enable_auto_commit=False,
        isolation_level="read_committed",
        metadata_max_age_ms=_METADATA_AGE_MS,
    )
    async with started(consumer, kafka):
        reader = TopicReader(kafka, topic, consumer)
        await reader.refresh()
        yield reader
