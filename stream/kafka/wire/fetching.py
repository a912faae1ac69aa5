"""Fetch a topic's committed records from its partitions' leaders, one request ahead.

The consumer lends its connections and its view of the cluster. Keep its own partitions paused.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from spamicity.errors import SpamicityError
from stream.kafka.event_loop import let_requests_out
from stream.kafka.positions import UNKNOWN_EPOCH, Jump, Offsets, Position, Positions
from stream.kafka.wire.client import client_of
from stream.kafka.wire.receiving import FetchViewsRequest
from stream.kafka.wire.record_batches import RecordBatch, committed_batches
from stream.kafka.wire.records import Corrupt, Records, TooManyItems, unpack
from stream.kafka.wire.requests import OffsetForLeaderEpochRequest

SMALLEST_BACKLOG = 256
"""With fewer records in hand, what the reader writes about them goes before the next fetch."""

# Each fetch and each round of scoring has a fixed cost, about that of a hundred records.
_RESPONSE_BYTES, _PARTITION_BYTES = 6 << 20, 2 << 20
_ENOUGH_RECORDS, _ENOUGH_BYTES = 3072, 6 << 20
_READ_COMMITTED = 1
_FIRST_WITH_READ_REPLICAS = 11
_PASSING_CODES = (9, 74, 75, 78)  # Those about leaders that aiokafka does not know to retry.
_SECONDS_BEFORE_RETRY = 0.1
_SECONDS_BETWEEN_LOOKS_AT_LEADERS = 1
_SECONDS_AFTER_CORRUPTION = 5
_MAX_SECONDS_STARVED = 60


class Fetched(NamedTuple):
    records: Records
    ends: Positions
    """These tell progress, as compaction and transactions leave offsets without records."""
    jumps: list[Jump]


class _Answer(NamedTuple):
    asked_from: Position
    batches: list[RecordBatch]
    """They are of one partition, and there is at least one."""


class _TryAgain(Exception):
    """A request met a fault that may pass, such as a leader's move."""


class Fetcher:
    """Reads partitions in order, and reports every offset that it leaves out as a Jump.

    At a corrupt batch it calls `on_corrupt`, and tries that partition again later.
    """

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        topic: str,
        wait_ms: int,
        on_corrupt: Callable[[Corrupt], None],
    ) -> None:
        self._consumer, self._client, self._topic = consumer, client_of(consumer), topic
        self._wait_ms, self._on_corrupt = wait_ms, on_corrupt
        self._to_fetch: dict[int, Position] = {}
        self._taken: dict[int, Position] = {}
        self._ends: Offsets = {}
        self._resting_until: dict[int, float] = defaultdict(float)
        self._starved_since: dict[int | None, float] = {}
        self._requests: dict[int | None, asyncio.Task[list[_Answer]]] = {}
        self._batches: deque[RecordBatch] = deque()
        self._answered = asyncio.Event()

    def assign(self, starts: Positions, ends: Offsets | None = None) -> None:
        """Forget all that was fetched. A partition is not asked for again once past its end."""
        self._to_fetch, self._taken, self._ends = dict(starts), dict(starts), ends or {}
        self._batches.clear()
        self._ask_idle_leaders()

    def close(self) -> None:
        for request in self._requests.values():
            request.cancel()

    async def wait(self) -> None:
        """Wait until `take` may have something, or for a second at most."""
        if not self._batches:
            with suppress(TimeoutError):  # A silent leader may have been replaced.
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS_AT_LEADERS):
                    await self._answered.wait()

    def take(self) -> Fetched | None:
        """Return whole batches, about as many as suit one round of scoring. This never waits."""
        if not self._batches:
            self._collect_answers()
            self._ask_idle_leaders()
        batches: list[RecordBatch] = []
        count = size = 0
        while self._batches and count < _ENOUGH_RECORDS and size < _ENOUGH_BYTES:
            batches.append(self._batches.popleft().decompressed())
            count, size = count + max(batches[-1].count, 0), size + len(batches[-1].payload)
        while batches:
            try:
                records = unpack(self._topic, batches)
            except TooManyItems as crowded:
                batches[crowded.index] = batches[crowded.index].passed_over()
            except Corrupt as corrupt:
                batches = self._stop_before(corrupt, batches)
            else:
                ends = {batch.partition: batch.end for batch in batches}
                self._taken |= ends
                return Fetched(records, ends, [batch.jump for batch in batches if batch.jump])
        return None

    def _stop_before(self, corrupt: Corrupt, batches: list[RecordBatch]) -> list[RecordBatch]:
        """Rest the damaged partition, and return the batches that can still be read."""
        partition = corrupt.partition
        sound = [batch for batch in batches if not corrupt.holds_up(batch)]
        self._batches = deque(batch for batch in self._batches if not corrupt.holds_up(batch))
        reached = self._taken | {batch.partition: batch.end for batch in sound}
        self._to_fetch[partition] = reached[partition]
        self._resting_until[partition] = time.monotonic() + _SECONDS_AFTER_CORRUPTION
        self._on_corrupt(corrupt)
        return sound

    def _collect_answers(self) -> None:
        self._answered.clear()
        for leader in [leader for leader, request in self._requests.items() if request.done()]:
            for asked_from, batches in self._requests.pop(leader).result():
                partition = batches[0].partition
                # Otherwise the partition has since been given up, or read from a new leader.
                if self._to_fetch.get(partition) == asked_from:
                    self._batches += batches
                    # It goes to the back, as a broker fills its answer in the order asked.
                    del self._to_fetch[partition]
                    self._to_fetch[partition] = batches[-1].end

    def _ask_idle_leaders(self) -> None:
        leader_of, now = self._client.cluster.leader_for_partition, time.monotonic()
        shares: dict[int | None, dict[int, Position]] = defaultdict(dict)
        for partition, position in self._to_fetch.items():
            leader = leader_of(TopicPartition(self._topic, partition))
            has_more = partition not in self._ends or position.offset < self._ends[partition]
            if has_more and leader not in self._requests and now >= self._resting_until[partition]:
                shares[leader][partition] = position
        gives_way = 0 < sum(batch.count for batch in self._batches) < SMALLEST_BACKLOG
        for leader, starts in shares.items():
            self._requests[leader] = asyncio.create_task(self._ask(leader, starts, gives_way))
            self._requests[leader].add_done_callback(lambda _: self._answered.set())

    async def _ask(self, leader: int | None, starts: Positions, gives_way: bool) -> list[_Answer]:
        """Fetch from one leader. A partition with a fault that may pass just has no answer."""
        if gives_way:
            await let_requests_out()
        parts = []
        with suppress(_TryAgain):
            parts = await self._fetch(leader, starts)
        answers, is_troubled = [], not parts
        for partition, code, aborted, data in parts:
            start = starts[partition]
            batches = list(committed_batches(data or b"", partition, start.offset, aborted or ()))
            try:
                batches = await self._validated(leader, partition, start, code, batches)
            except _TryAgain:
                is_troubled, batches = True, []
            if batches:
                answers.append(_Answer(start, batches))
        if is_troubled:
            self._client.force_metadata_update()
            await asyncio.sleep(0 if answers else _SECONDS_BEFORE_RETRY)
        return answers

    async def _validated(
        self,
        leader: int | None,
        partition: int,
        start: Position,
        code: int,
        batches: list[RecordBatch],
    ) -> list[RecordBatch]:
        """Return the batches if they follow on from `start`, or else a jump to where to read.

        Only one leader writes in an epoch, so a batch of the same epoch needs no further check.
        """
        is_out_of_range = code == errors.OffsetOutOfRangeError.errno
        if not is_out_of_range:
            self._raise_for(code, partition)
            if not batches or batches[0].leader_epoch in (start.leader_epoch, UNKNOWN_EPOCH):
                return batches
        epoch_end = await self._end_of_epoch(leader, partition, start.leader_epoch)
        if epoch_end and epoch_end.offset < start.offset:
            target = epoch_end
            jump = Jump("truncated", partition, start.offset, target.offset)
        elif is_out_of_range or batches[0].leader_epoch < start.leader_epoch:
            place = TopicPartition(self._topic, partition)
            target = Position((await self._consumer.beginning_offsets([place]))[place])
            jump = Jump("out_of_range", partition, start.offset, target.offset)
        else:
            return batches
        return [RecordBatch(partition, start.offset, *target, jump=jump)]

    async def _end_of_epoch(
        self, leader: int | None, partition: int, epoch: int
    ) -> Position | None:
        """Ask where the epoch ends in the leader's log. Return None if it cannot say."""
        if epoch == UNKNOWN_EPOCH:
            return None
        request = OffsetForLeaderEpochRequest([(self._topic, [(partition, UNKNOWN_EPOCH, epoch)])])
        try:
            response = await self._send(leader, request)
        except errors.IncompatibleBrokerVersion:
            return None
        [(_, [(code, _, found_epoch, end_offset)])] = response.topics
        self._raise_for(code, partition)
        return Position(end_offset, found_epoch) if end_offset >= 0 else None

    async def _fetch(self, leader: int | None, starts: Positions) -> list[tuple[Any, ...]]:
        """Return each partition's number, error code, aborted transactions and data."""
        wanted = [(number, start.offset, _PARTITION_BYTES) for number, start in starts.items()]
        request = FetchViewsRequest(
            self._wait_ms, 1, _RESPONSE_BYTES, _READ_COMMITTED, [(self._topic, wanted)]
        )
        response = await self._send(leader, request)
        self._check_quota(leader, is_starved=response.throttle_time_ms > 0 and not response.topics)
        aborted = -3 if response.API_VERSION >= _FIRST_WITH_READ_REPLICAS else -2
        parts = (part for _, parts in response.topics for part in parts)
        return [(part[0], part[1], part[aborted], part[-1]) for part in parts]

    def _check_quota(self, leader: int | None, is_starved: bool) -> None:
        """Raise if a quota lets nothing through. A batch too large for it would never come."""
        now = time.monotonic()
        if not is_starved:
            self._starved_since.pop(leader, None)
        elif now - self._starved_since.setdefault(leader, now) > _MAX_SECONDS_STARVED:
            raise SpamicityError(
                f"a quota has let nothing of {self._topic} through for {_MAX_SECONDS_STARVED} s: "
                "raise consumer_byte_rate to over a tenth of the largest batch"
            )

    async def _send(self, leader: int | None, request: Any) -> Any:
        try:
            return await self._client.send(leader, request)
        except errors.KafkaError as error:
            if error.retriable:
                raise _TryAgain from error
            raise

    def _raise_for(self, code: int, partition: int) -> None:
        if code:
            error = errors.for_code(code)
            if error.retriable or code in _PASSING_CODES:
                raise _TryAgain
            raise error(f"{self._topic}, partition {partition}, code {code}")
