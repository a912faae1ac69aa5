"""Hand records to the producer a batch at a time, which costs a fraction of one `send` each."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaTimeoutError

from spamicity.kernels import Int64s
from spamicity.records.messages import Messages
from stream.kafka.connection import KafkaSettings
from stream.kafka.partitioning import partitions_at, partitions_of
from stream.kafka.topics import DEFAULT_MAX_MESSAGE_BYTES
from stream.kafka.wire.producing import max_batch_bytes, written_batches

Outgoing = tuple[bytes | None, bytes | None, list[tuple[str, bytes | None]]]
"""A message has a key, a value and headers."""
Acknowledgement = asyncio.Future[object]

BATCH_OVERHEAD_BYTES = 200
"""This is more than a batch of one record needs beyond its key, value and headers."""


def new_producer(
    kafka: KafkaSettings, max_bytes: int = DEFAULT_MAX_MESSAGE_BYTES
) -> AIOKafkaProducer:
    """Make a producer whose batches stay within `max_bytes`. Replace it if a delivery fails."""
    return kafka.new_client(
        AIOKafkaProducer,
        acks="all",
        enable_idempotence=True,
        max_batch_size=max_bytes - BATCH_OVERHEAD_BYTES,
    )


async def send_keyed(
    producer: AIOKafkaProducer, topic: str, messages: Sequence[Outgoing]
) -> list[Acknowledgement]:
    """Queue messages on their keys' partitions, in order. Only the futures tell of delivery."""
    if not messages:
        return []
    count = len(await producer.partitions_for(topic))
    partitions = partitions_of([message[0] or b"" for message in messages], count)
    acknowledgements = []
    for partition, rows in _shares(partitions):
        share = map(messages.__getitem__, rows.tolist())
        acknowledgements += await send_to_partition(producer, topic, partition, share)
    return acknowledgements


async def send_plain(
    producer: AIOKafkaProducer, topic: str, messages: Messages
) -> list[Acknowledgement]:
    """Do what `send_keyed` does, but faster, for messages with a key, a value and no headers."""
    if not messages:
        return []
    count, now = len(await producer.partitions_for(topic)), time.time_ns() // 1_000_000
    return [
        await _queue(producer, batch, topic, partition)
        for partition, rows in _shares(partitions_at(messages.array, messages.keys, count))
        for batch in written_batches(messages, rows, now, max_batch_bytes(producer))
    ]


def warm_delivery() -> None:
    """Compile the kernels now, so that this does not count against a broker's deadline."""
    messages = Messages.of_values([b""])
    next(written_batches(messages, partitions_of([b""], 1), timestamp=0, max_bytes=0))


async def send_to_partition(
    producer: AIOKafkaProducer,
    topic: str,
    partition: int,
    messages: Iterable[Outgoing],
    timestamps: Iterable[int] | None = None,
) -> list[Acknowledgement]:
    """Queue messages in order. Timestamps are in milliseconds, and by default the present."""
    timestamps = timestamps or repeat(time.time_ns() // 1_000_000)
    acknowledgements = []
    batch = producer.create_batch()
    for (key, value, headers), timestamp in zip(messages, timestamps, strict=False):
        while batch.append(timestamp=timestamp, key=key, value=value, headers=headers) is None:
            acknowledgements.append(await _queue(producer, batch, topic, partition))
            batch = producer.create_batch()
    return [*acknowledgements, await _queue(producer, batch, topic, partition)]


def _shares(partitions: Int64s) -> Iterator[tuple[int, Int64s]]:
    """Yield each partition that has messages, with their rows."""
    for partition in np.bincount(partitions).nonzero()[0].tolist():
        yield partition, (partitions == partition).nonzero()[0]


async def _queue(
    producer: AIOKafkaProducer, batch: Any, topic: str, partition: int
) -> Acknowledgement:
    """Wait for room as long as the caller's deadline allows. Under a quota that can be long."""
    while True:
        with suppress(KafkaTimeoutError):
            queued: Acknowledgement = await producer.send_batch(batch, topic, partition=partition)
            return queued
