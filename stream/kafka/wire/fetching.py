"""Fetch a topic's committed records from its partitions' leaders, one request ahead.

The consumer lends its connections and its view of the cluster. Keep its own partitions paused.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from stream.kafka.wire.record_batches import RecordBatch, committed_batches
from stream.kafka.wire.records import Corrupt, Records, unpack

Offsets = Mapping[int, int]
"""By partition."""

_RESPONSE_BYTES = 3 << 20  # Small enough to stay in the processor's cache while it is read.
_PARTITION_BYTES = 1 << 20
_ENOUGH_RECORDS, _ENOUGH_BYTES = 1024, 4 << 20
_READ_COMMITTED = 1
_FIRST_WITH_READ_REPLICAS = 11
_PASSING_CODES = (9, 74, 75, 78)  # Those about leaders that aiokafka does not know to retry.
_SECONDS_BEFORE_RETRY = 0.1
_SECONDS_BETWEEN_LOOKS_AT_LEADERS = 1
_SECONDS_AFTER_CORRUPTION = 5


class Fetched(NamedTuple):
    records: Records
    next_offsets: dict[int, int]
    """These tell progress, as compaction and transactions leave offsets without records."""


class _Answer(NamedTuple):
    batches: list[RecordBatch]
    """Of one partition, and at least one."""
    is_reset: bool = False


class Fetcher:
    """At an offset that is out of range it goes on from the partition's first, and tells
    `on_reset`. At a corrupt batch it tells `on_corrupt`, and tries that partition again later.
    """

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        topic: str,
        wait_ms: int,
        on_corrupt: Callable[[Corrupt], None],
        on_reset: Callable[[RecordBatch], None] = lambda _: None,
    ) -> None:
        self._consumer, self._client, self._topic = consumer, consumer._client, topic
        self._wait_ms, self._on_corrupt, self._on_reset = wait_ms, on_corrupt, on_reset
        self._positions: dict[int, int] = {}
        self._ends: Offsets = {}
        self._resting_until: dict[int, float] = defaultdict(float)
        self._requests: dict[int | None, asyncio.Task[list[_Answer]]] = {}
        self._batches: deque[RecordBatch] = deque()
        self._answered = asyncio.Event()

    def assign(self, starts: Offsets, ends: Offsets | None = None) -> None:
        """Forget all that was fetched. A partition is not asked for again once past its end."""
        self._positions, self._ends = dict(starts), ends or {}
        self._batches.clear()
        self._ask_idle_leaders()

    def close(self) -> None:
        for request in self._requests.values():
            request.cancel()

    async def wait(self) -> None:
        """Until it is worth calling `take`."""
        if not self._batches:
            with suppress(TimeoutError):  # A silent leader may have been replaced.
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS_AT_LEADERS):
                    await self._answered.wait()

    def take(self) -> Fetched | None:
        """Whole batches, about as many as suit one round of scoring."""
        if not self._batches:
            self._collect_answers()
            self._ask_idle_leaders()
        batches, count, size = [], 0, 0
        while self._batches and count < _ENOUGH_RECORDS and size < _ENOUGH_BYTES:
            batches.append(batch := self._batches.popleft().decompressed())
            count, size = count + batch.count, size + len(batch.payload)
        while batches:
            try:
                records = unpack(self._topic, batches)
                return Fetched(records, {batch.partition: batch.next_offset for batch in batches})
            except Corrupt as corrupt:
                self._stop_before(corrupt)
                batches = [batch for batch in batches if not corrupt.holds_up(batch)]
        return None

    def _stop_before(self, corrupt: Corrupt) -> None:
        self._batches = deque(batch for batch in self._batches if not corrupt.holds_up(batch))
        self._positions[corrupt.partition] = corrupt.offset
        self._resting_until[corrupt.partition] = time.monotonic() + _SECONDS_AFTER_CORRUPTION
        self._on_corrupt(corrupt)

    def _collect_answers(self) -> None:
        self._answered.clear()
        for leader in [leader for leader, request in self._requests.items() if request.done()]:
            for batches, is_reset in self._requests.pop(leader).result():
                partition = batches[0].partition
                # Otherwise the partition has since been given up, or read from a new leader.
                if self._positions.get(partition) == batches[0].start:
                    self._batches += batches
                    # It goes to the back, as a broker fills its answer in the order asked.
                    del self._positions[partition]
                    self._positions[partition] = batches[-1].next_offset
                    if is_reset:
                        self._on_reset(batches[0])

    def _ask_idle_leaders(self) -> None:
        leader_of, now = self._client.cluster.leader_for_partition, time.monotonic()
        shares: dict[int | None, dict[int, int]] = defaultdict(dict)
        for partition, offset in self._positions.items():
            leader = leader_of(TopicPartition(self._topic, partition))
            has_more = offset < self._ends.get(partition, offset + 1)
            if has_more and leader not in self._requests and now >= self._resting_until[partition]:
                shares[leader][partition] = offset
        for leader, offsets in shares.items():
            request = self._requests[leader] = asyncio.create_task(self._ask(leader, offsets))
            request.add_done_callback(lambda _: self._answered.set())

    async def _ask(self, leader: int | None, offsets: Offsets) -> list[_Answer]:
        """After a fault that may pass, such as a leader's move, there is just no answer."""
        parts = await self._request(leader, offsets)
        answers, is_troubled = [], not parts
        for partition, code, aborted, data in parts:
            start = offsets[partition]
            if code == errors.OffsetOutOfRangeError.errno:
                place = TopicPartition(self._topic, partition)
                first = (await self._consumer.beginning_offsets([place]))[place]
                answers.append(_Answer([RecordBatch(partition, start, first)], is_reset=True))
            elif code:
                is_troubled, error = True, errors.for_code(code)
                if not (error.retriable or code in _PASSING_CODES):
                    raise error(f"{self._topic}, partition {partition}, code {code}")
            elif batches := list(committed_batches(data or b"", partition, start, aborted or ())):
                answers.append(_Answer(batches))
        if is_troubled:
            self._client.force_metadata_update()
            await asyncio.sleep(0 if answers else _SECONDS_BEFORE_RETRY)
        return answers

    async def _request(self, leader: int | None, offsets: Offsets) -> list[tuple[Any, ...]]:
        """Each partition's number, error code, aborted transactions and data."""
        wanted = [(partition, offset, _PARTITION_BYTES) for partition, offset in offsets.items()]
        request = FetchRequest(
            self._wait_ms, 1, _RESPONSE_BYTES, _READ_COMMITTED, [(self._topic, wanted)]
        )
        try:
            response = await self._client.send(leader, request)
        except errors.KafkaError as error:
            if error.retriable:
                return []
            raise
        aborted = -3 if response.API_VERSION >= _FIRST_WITH_READ_REPLICAS else -2
        parts = (part for _, parts in response.topics for part in parts)
        return [(part[0], part[1], part[aborted], part[-1]) for part in parts]
