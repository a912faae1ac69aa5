"""Copy the verdict topic into a store, and start again where the copy can no longer be trusted."""

import asyncio
import logging
import threading
import time

from msgspec.structs import replace

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.topics import topic_setting
from stream.kafka.wire.records import unpack
from stream.verdicts.format import Entry
from stream.verdicts.latest import Census
from stream.verdicts.lookup.metrics import LookupMetrics, RebuildCause
from stream.verdicts.lookup.store import Progress, Store

_POLL_SECONDS = 0.3
_RETRY_SECONDS = 0.5
_IDLE_SAVE_SECONDS = 5
_ENTRIES_PER_TRANSACTION = 50_000
_KAFKA_DEFAULT_TOMBSTONE_MS = 86_400_000

log = logging.getLogger(__name__)


class Follower:
    """Keeps a store up to date from a thread of its own, and retries after any fault."""

    def __init__(
        self, kafka: KafkaSettings, topic: str, store: Store, metrics: LookupMetrics
    ) -> None:
        self._kafka, self._topic, self._store, self._metrics = kafka, topic, store, metrics
        self.fault: SpamicityError | None = None
        """Why the topic cannot be read now."""
        self._current_at = store.progress.current_at
        self._has_tried = False
        self._logged_fault = ""
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=lambda: run_then_abandon(self._follow_until_stopped()), daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join()

    def is_ready(self) -> bool:
        """Say if the store holds the whole topic, and has caught up or has found Kafka away."""
        return self._has_tried and self._store.progress.is_complete

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def age_seconds(self) -> float:
        """Give the time since the store last held everything on the topic."""
        return max(0.0, time.time() - self._current_at) if self._current_at else 0.0

    async def _follow_until_stopped(self) -> None:
        unpack(self._topic, [])  # The first new verdict must not wait for the kernel to load.
        following = asyncio.create_task(self._follow_through_faults())
        while not self._stop.is_set() and not following.done():
            await asyncio.wait([following], timeout=_POLL_SECONDS)

    async def _follow_through_faults(self) -> None:
        while True:
            try:
                await self._follow_until_rebuild()
            except Exception as error:  # A full disk, too, must leave the answers running.
                is_expected = isinstance(error, SpamicityError)
                fault = error if isinstance(error, SpamicityError) else SpamicityError(repr(error))
                if str(fault) != self._logged_fault:
                    self._logged_fault = str(fault)
                    details = {"error": str(fault)}
                    log.error("cannot follow the verdicts", extra=details, exc_info=not is_expected)
                self.fault, self._has_tried = fault, True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _follow_until_rebuild(self) -> None:
        async with open_topic(self._kafka, self._topic) as reader:
            self.fault = None
            setting = await topic_setting(reader.kafka, self._topic, "delete.retention.ms")
            tombstone_seconds = int(setting or _KAFKA_DEFAULT_TOMBSTONE_MS) / 1000
            cause = await self._check_start(reader)
            while cause is None:
                cause = await self._catch_up(reader, tombstone_seconds)
                await asyncio.sleep(_POLL_SECONDS)
        log.warning("reading the verdict topic again from its start", extra={"cause": cause})
        self._metrics.rebuilds.labels(cause).inc()
        self._store.clear(Progress(), remember_spam=cause == "topic_replaced")

    async def _check_start(self, reader: TopicReader) -> RebuildCause | None:
        """Notice if the records that come next were deleted while the topic was not followed."""
        progress = self._store.progress
        if not any(progress.offsets.values()) or progress.topic_id != await reader.topic_id():
            return None
        firsts = {**await reader.ends(), **await reader.offsets_at(0)}
        is_behind = any(0 < at < firsts.get(number, 0) for number, at in progress.offsets.items())
        return "records_missed" if is_behind else None

    async def _catch_up(self, reader: TopicReader, tombstone_seconds: float) -> RebuildCause | None:
        """Read to the topic's present end, or return the reason to read all of it again."""
        started_at, before = time.time(), self._store.progress
        topic_id, ends = await reader.topic_id(), await reader.ends()
        has_shrunk = any(ends.get(number, 0) < at for number, at in before.offsets.items())
        is_empty = not any(before.offsets.values())
        if not is_empty and (has_shrunk or topic_id != before.topic_id):
            return "topic_replaced"
        if is_empty:
            before = replace(before, topic_id=topic_id, current_at=started_at)

        progress = await self._read(reader, before, ends)
        # Compaction removes a tombstone some time after its writing, and leaves its offset empty.
        empty_offsets = sum(ends.values()) - progress.records
        is_overdue = time.time() - max(self._current_at, before.current_at) > tombstone_seconds
        if not is_empty and is_overdue and empty_offsets > progress.empty_offsets:
            return "records_missed"
        if empty_offsets < progress.empty_offsets:  # Offsets came twice: the log was truncated.
            return "topic_replaced"
        Census(progress.verdicts, progress.unreadable).check(self._topic)

        saved = self._store.progress
        progress = replace(progress, offsets=dict(ends), empty_offsets=empty_offsets)
        progress = replace(progress, is_complete=True, current_at=saved.current_at)
        if progress != saved or started_at - saved.current_at > _IDLE_SAVE_SECONDS:
            self._store.add([], len(ends), replace(progress, current_at=started_at))
        if self._logged_fault:
            log.info("following the verdicts again")
        self._current_at, self._has_tried, self._logged_fault = started_at, True, ""
        return None

    async def _read(self, reader: TopicReader, before: Progress, ends: Offsets) -> Progress:
        """Store the entries up to `ends`, in large transactions."""
        census, offsets = Census(before.verdicts, before.unreadable), dict(before.offsets)
        progress, records = before, before.records
        pending: list[Entry] = []

        def store_pending() -> Progress:
            counted = replace(progress, verdicts=census.verdicts, unreadable=census.unreadable)
            self._store.add(
                pending, len(ends), replace(counted, offsets=dict(offsets), records=records)
            )
            pending.clear()
            return self._store.progress

        async for run in reader.read(before.offsets, ends):
            pending += census.entries(run)
            offsets[run[-1].partition] = run[-1].offset + 1
            records += len(run)
            if len(pending) >= _ENTRIES_PER_TRANSACTION:
                progress = store_pending()
        return store_pending() if records > progress.records else progress
