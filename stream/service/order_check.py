"""Follow the verdict topic beside the service, and restore each verdict that an older one buries.

It has a thread and clients of its own, so scoring never waits for it. It keeps no state across a
start or a fault: it reads its partitions again, and so also mends what a killed process left. The
topic's `min.compaction.lag.ms` gives it the time to do that.
"""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.kernels import Int64s, kernel
from stream.kafka.connection import KafkaSettings
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.wire.records import unpack
from stream.kafka.writing import TopicWriter, open_writer
from stream.service.metrics import Metrics
from stream.verdicts.ordering import IndexedRecords, OrderSearch, key_hashes, restore_buried

_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_AFTER_A_FAULT = 2
_SECONDS_FOR_THE_LAST_CHECK = 1.5
_REST_AFTER_A_SEARCH = 20  # Times its length, so that searches take a twentieth of a core.
_LONGEST_REST_SECONDS = 300

_BUCKETS, _KEYS_A_BUCKET = 1 << 17, 8  # 16 MB.
_MOST_DOUBTS = 150_000
_RECENT_BYTES = 4 << 20
_BYTES_A_RECORD = 88  # What the arrays add to the data.
_BYTES_A_BATCH = 16_384  # More than it takes, so that the batches stay few enough to search.

log = logging.getLogger(__name__)


class TimeBounds:
    """Gives an upper bound on each key's newest time, in a fixed amount of memory.

    A full bucket forgets its oldest key. So the bound is exact for a key that it remembers, and
    for any other key it is the oldest time left in the bucket.
    """

    def __init__(self, buckets: int = _BUCKETS) -> None:
        """`buckets` must be a power of two."""
        self._table = np.zeros((buckets, 2, _KEYS_A_BUCKET), np.int64)

    def add(self, keys: Int64s, times: Int64s) -> Int64s:
        """Note the times, and return each key's bound from just before."""
        return _update_bounds(self._table, keys, times)


@dataclass(frozen=True)
class Share:
    """A replica checks the verdict partitions whose numbers match its input partitions."""

    held: frozenset[int]
    input_partitions: int

    def of(self, ends: Offsets) -> Offsets:
        return {n: end for n, end in ends.items() if n % self.input_partitions in self.held}


class Follower:
    """Reads a share of the verdict topic as it grows, and restores what is buried.

    A key is in doubt when a record of it is older than its bound. The recent records settle most
    doubts. The rest wait for a search of the whole share, which settles many at once.
    """

    def __init__(self, reader: TopicReader, writer: TopicWriter, share: Share) -> None:
        self._reader, self._writer, self._share = reader, writer, share
        self._read_to: Offsets = {}
        self._topic_id: str | None = None
        self._bounds = TimeBounds()
        self._recent: deque[IndexedRecords] = deque()
        self._recent_bytes = 0
        self._new_doubts: list[tuple[Int64s, Int64s]] = []
        self._old_doubts: list[Int64s] = []
        self._doubt_count = 0
        self._next_search_at = 0.0

    async def check(self, is_last: bool = False) -> int:
        """Read what is new, and return the number of records restored."""
        restored, ends = 0, self._share.of(await self._reader.ends())
        if ends != self._read_to:
            await self._check_same_log(ends)
        async for records in self._reader.batches(self._read_to, ends):
            self._add(IndexedRecords.of(records))
            if self._doubt_count > _MOST_DOUBTS:
                restored += await self._search_topic()
        self._read_to = ends
        if self._new_doubts:
            restored += await self._search_recent()
        if self._old_doubts and (is_last or time.monotonic() >= self._next_search_at):
            restored += await self._search_topic()
        return restored

    async def _check_same_log(self, ends: Offsets) -> None:
        topic_id = await self._reader.topic_id()
        has_shrunk = any(ends.get(partition, 0) < end for partition, end in self._read_to.items())
        if has_shrunk or (self._read_to and topic_id != self._topic_id):
            raise SpamicityError(f"{self._reader.topic} has shrunk, or was made again")
        self._topic_id = topic_id

    def _add(self, batch: IndexedRecords) -> None:
        bounds = self._bounds.add(batch.keys, batch.times)
        rows = np.flatnonzero(batch.times < bounds)
        if len(rows):
            self._new_doubts.append((batch.keys[rows], bounds[rows]))
            self._doubt_count += len(rows)
        self._recent.append(batch)
        self._recent_bytes += _size(batch)
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= _size(self._recent.popleft())

    async def _search_recent(self) -> int:
        keys, bounds = map(np.concatenate, zip(*self._new_doubts, strict=True))
        self._new_doubts = []
        unsettled = np.unique(keys[~self._recent_search(keys).settles(keys, bounds)])
        if len(unsettled):
            self._old_doubts.append(unsettled)
        self._doubt_count = sum(map(len, self._old_doubts))
        search = self._recent_search(np.setdiff1d(keys, unsettled))
        copies = [copy for batch in self._recent for copy in search.copies(batch)]
        await self._writer.write_placed(copies)
        return len(copies)

    def _recent_search(self, keys: Int64s) -> OrderSearch:
        search = OrderSearch(keys)
        for batch in self._recent:
            search.add(batch)
        return search

    async def _search_topic(self) -> int:
        keys = np.concatenate([*self._old_doubts, *(keys for keys, _ in self._new_doubts)])
        self._old_doubts, self._new_doubts, self._doubt_count = [], [], 0
        began, ends = time.monotonic(), self._share.of(await self._reader.ends())
        restored = await restore_buried(self._reader, self._writer, keys, ends)
        rest = min((time.monotonic() - began) * _REST_AFTER_A_SEARCH, _LONGEST_REST_SECONDS)
        self._next_search_at = time.monotonic() + rest
        return restored


class OrderCheck:
    """Keeps a Follower on this replica's share, through faults and rebalances."""

    def __init__(self, kafka: KafkaSettings, topic: str, metrics: Metrics) -> None:
        self._kafka, self._topic, self._metrics = kafka, topic, metrics
        self._share: Share | None = None
        self._stop = threading.Event()
        self._fault: str | None = None

    def assign(self, partitions: Collection[int], count: int) -> None:
        """Take the input partitions that this replica now holds, of `count` in all."""
        self._share = Share(frozenset(partitions), count) if partitions else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Check on a thread. At a clean end, wait briefly for a check of the last verdicts."""
        thread = threading.Thread(target=self._run, name="order", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
        thread.join(_SECONDS_FOR_THE_LAST_CHECK)

    def _run(self) -> None:
        while not self._stop.wait(_SECONDS_AFTER_A_FAULT if self._fault else 0.05):
            if self._share is None:
                self._report(None)
                continue
            try:
                run_then_abandon(self._follow(self._share))
            except Exception as error:  # Whatever it is, the check must not end in silence.
                self._report(str(error) or repr(error))

    async def _follow(self, share: Share) -> None:
        async with (
            open_topic(self._kafka, self._topic) as reader,
            open_writer(self._kafka, self._topic) as writer,
        ):
            follower = Follower(reader, writer, share)
            while share == self._share:
                is_last = self._stop.is_set()
                restored = await follower.check(is_last)
                self._metrics.restored.inc(restored)
                self._report(None)
                if restored:
                    continue  # A copy may itself have buried a verdict that was just published.
                if is_last:
                    return
                await asyncio.to_thread(self._stop.wait, _SECONDS_BETWEEN_CHECKS)

    def _report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            log.error("cannot check the order of verdicts", extra={"error": fault})
        self._fault = fault
        self._metrics.order_check_failing.set(fault is not None)


def warm_order_kernels() -> None:
    batch = IndexedRecords.of(unpack("", []))
    OrderSearch(key_hashes([""], [0])).add(batch)
    TimeBounds(1).add(batch.keys, batch.times)


def _size(batch: IndexedRecords) -> int:
    return len(batch.records.messages.data) + _BYTES_A_RECORD * len(batch.keys) + _BYTES_A_BATCH


@kernel
def _update_bounds(table: Int64s, keys: Int64s, times: Int64s) -> Int64s:
    bounds = np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        bucket, slot = key & (len(table) - 1), 0
        for candidate in range(_KEYS_A_BUCKET):
            if table[bucket, 0, candidate] == key:
                slot = candidate
                break
            if table[bucket, 1, candidate] < table[bucket, 1, slot]:
                slot = candidate
        bounds[row] = table[bucket, 1, slot]
        if times[row] >= bounds[row]:
            table[bucket, 0, slot], table[bucket, 1, slot] = key, times[row]
    return bounds
