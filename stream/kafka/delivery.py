"""Hand records to the producer a batch at a time, which costs a fraction of one `send` each."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaTimeoutError

from stream.kafka.connection import KafkaSettings
from stream.kafka.partitioning import partitions_of
from stream.kafka.topics import DEFAULT_MAX_MESSAGE_BYTES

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
    for partition in np.flatnonzero(np.bincount(partitions)).tolist():
        share = map(messages.__getitem__, np.flatnonzero(partitions == partition).tolist())
        acknowledgements += await send_to_partition(producer, topic, partition, share)
    return acknowledgements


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


async def _queue(
    producer: AIOKafkaProducer, batch: Any, topic: str, partition: int
) -> Acknowledgement:
    """Wait for room as long as the caller's deadline allows. Under a quota that can be long."""
    while True:
        with suppress(KafkaTimeoutError):
            queued: Acknowledgement = await producer.send_batch(batch, topic, partition=partition)
            return queued
