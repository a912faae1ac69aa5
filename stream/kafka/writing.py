"""Write to a topic from a command: each call returns once the broker has all of it, or raises."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from aiokafka import AIOKafkaProducer

from stream.kafka.connection import KafkaSettings, check_connection, deadline, started
from stream.kafka.delivery import Outgoing, new_producer, send_keyed, send_to_partition
from stream.kafka.topics import describe_topic, max_message_bytes


class Placed(NamedTuple):
    """Holds a message with its own partition and time, in place of its key's and the clock's."""

    partition: int
    timestamp: int
    message: Outgoing


@dataclass(frozen=True)
class TopicWriter:
    kafka: KafkaSettings
    topic: str
    max_bytes: int
    _producer: AIOKafkaProducer

    def fits(self, message: Outgoing) -> bool:
        key, value, headers = message
        batch = self._producer.create_batch()
        batch.append(timestamp=0, key=key, value=value, headers=headers)
        return bool(batch.size() <= self.max_bytes)

    async def write_keyed(self, messages: Sequence[Outgoing]) -> None:
        async with deadline(self.kafka, f"write to {self.topic}"):
            await asyncio.gather(*await send_keyed(self._producer, self.topic, messages))

    async def write_placed(self, records: Iterable[Placed]) -> None:
        """Write in order within each partition. Numbers wrap, in case the topic has shrunk."""
        async with deadline(self.kafka, f"write to {self.topic}"):
            count = len(await self._producer.partitions_for(self.topic))
            shares: dict[int, list[Placed]] = {}
            for record in records:
                shares.setdefault(record.partition % count, []).append(record)
            acknowledgements = []
            for partition, share in shares.items():
                _, timestamps, messages = zip(*share, strict=True)
                acknowledgements += await send_to_partition(
                    self._producer, self.topic, partition, messages, timestamps
                )
            await asyncio.gather(*acknowledgements)


@asynccontextmanager
async def open_writer(kafka: KafkaSettings, topic: str) -> AsyncIterator[TopicWriter]:
    """Open a writer, or raise MissingTopic."""
    kafka = await check_connection(kafka)
    max_bytes = await max_message_bytes(kafka, topic)
    async with started(new_producer(kafka, max_bytes), kafka) as producer:
        await describe_topic(kafka, producer.client, topic)
        yield TopicWriter(kafka, topic, max_bytes, producer)
