"""Read a topic up to where it ends now, outside any consumer group's rebalancing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, TopicPartition

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings, check_connection, deadline, started
from stream.kafka.wire.fetching import Fetcher, Offsets
from stream.kafka.wire.records import Corrupt, Record

_FETCH_WAIT_MS = 100
_METADATA_AGE_MS = 10_000


@dataclass
class TopicReader:
    """Sees committed records only. Each step fails after `broker_timeout` without progress."""

    kafka: KafkaSettings
    topic: str
    _consumer: AIOKafkaConsumer
    partitions: tuple[TopicPartition, ...] = ()

    def take_partitions(self, count: int) -> None:
        if count > len(self.partitions):
            self.partitions = tuple(TopicPartition(self.topic, n) for n in range(count))
            self._consumer.assign(self.partitions)
            self._consumer.pause(*self.partitions)

    async def ends(self) -> Offsets:
        """Partitions added meanwhile show up once the client has refreshed its metadata."""
        self.take_partitions(len(self._consumer.partitions_for_topic(self.topic) or ()))
        async with deadline(self.kafka, f"find the end of {self.topic}"):
            ends = await self._consumer.end_offsets(self.partitions)
        return {partition.partition: offset for partition, offset in ends.items()}

    async def committed(self) -> Offsets:
        """The group's place in the partitions where it has one."""
        async with deadline(self.kafka, f"fetch a group's offsets in {self.topic}"):
            places = {p.partition: await self._consumer.committed(p) for p in self.partitions}
        return {number: offset for number, offset in places.items() if offset is not None}

    async def commit(self, offsets: Offsets) -> None:
        async with deadline(self.kafka, f"commit offsets in {self.topic}"):
            await self._consumer.commit({self.partitions[n]: at for n, at in offsets.items()})

    async def read(self, starts: Offsets, ends: Offsets) -> AsyncIterator[list[Record]]:
        """Runs of one partition's records, in order. With no start, it is read from its first."""
        unread = {n: starts.get(n, 0) for n in ends if starts.get(n, 0) < ends[n]}
        with closing(Fetcher(self._consumer, self.topic, _FETCH_WAIT_MS, self._give_up)) as fetcher:
            fetcher.assign(unread, ends)
            while any(offset < ends[number] for number, offset in unread.items()):
                async with deadline(self.kafka, f"read {self.topic}"):
                    while not (fetched := fetcher.take()):
                        await fetcher.wait()
                unread |= fetched.next_offsets
                wanted = (one for one in fetched.records if one.offset < ends[one.partition])
                for _, run in groupby(wanted, attrgetter("partition")):
                    yield list(run)

    async def record_at(self, partition: int, offset: int) -> Record | None:
        """None if the topic no longer has it."""
        if offset < (await self.ends()).get(partition, 0):
            runs = [run async for run in self.read({partition: offset}, {partition: offset + 1})]
            return runs[0][0] if runs else None
        return None

    def _give_up(self, corrupt: Corrupt) -> None:
        raise SpamicityError(f"cannot read {self.topic}: {corrupt}")


@asynccontextmanager
async def open_topic(
    kafka: KafkaSettings, topic: str, group: str | None = None
) -> AsyncIterator[TopicReader]:
    """The group is never joined: it only names the offsets of `committed` and `commit`."""
    kafka = await check_connection(kafka)
    consumer = AIOKafkaConsumer(
        **kafka.client_options(),
        group_id=group,
        enable_auto_commit=False,
        isolation_level="read_committed",
        metadata_max_age_ms=_METADATA_AGE_MS,
    )
    async with started(consumer, kafka):
        async with deadline(kafka, f"look up {topic}"):
            # Asking for every topic, since a broker may create one that is asked for by name.
            cluster = await consumer._client.fetch_all_metadata()
        if not (numbers := cluster.partitions_for_topic(topic)):
            raise SpamicityError(
                f"Kafka at {kafka.bootstrap} has no topic {topic}, or hides it from this user: "
                "check the name and the ACLs"
            )
        reader = TopicReader(kafka, topic, consumer)
        reader.take_partitions(len(numbers))
        yield reader
