"""Return dead letters to the input topic, each once and with the time that it first had."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from spamicity.records.decoding import hosts_of
from stream.dead_letters import Source, source_of
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.kafka.delivery import Outgoing
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.topics import topic_setting
from stream.kafka.wire.records import Records
from stream.kafka.writing import Placed, TopicWriter, open_writer
from stream.set_aside import Period, are_set_aside, read_periods
from stream.timestamps import REPLAYED_TIME_HEADER, now_in_ms, observation_times
from stream.verdicts.latest import LatestLabel, read_latest

Fate = Literal["replayed", "superseded", "set_aside", "repeated", "foreign", "expired", "oversized"]
Identity = tuple[int, int, int]

_DEFAULT_RETENTION_MS = 7 * 86_400_000


class Original(NamedTuple):
    """The input record behind a dead letter."""

    source: Source
    host: str
    """Empty if the record names none."""

    @property
    def identity(self) -> Identity:
        key, value, _ = self.source.message
        return _identity(self.source.partition, self.source.timestamp, key, value)


@dataclass
class _Letters:
    """What must be looked up about the letters of one run."""

    hosts: set[str] = field(default_factory=set)
    last_offsets: dict[Identity, int] = field(default_factory=dict)
    """Where each record last is on the input topic, as far as is known."""
    first_offsets: dict[int, int] = field(default_factory=dict)
    """By partition, the earliest record that has a letter."""

    def add(self, original: Original) -> None:
        partition, offset = original.source.partition, original.source.offset
        self.hosts.add(original.host)
        self.last_offsets[original.identity] = -1
        self.first_offsets[partition] = min(offset, self.first_offsets.get(partition, offset))

    async def find_copies(self, reader: TopicReader) -> None:
        """Look for the records on the input topic, where an earlier run may have put a copy."""
        wanted = np.unique(np.array([time for _, time, _ in self.last_offsets], np.int64))
        ends = {n: end for n, end in (await reader.ends()).items() if n in self.first_offsets}
        async for records in reader.batches(self.first_offsets, ends):
            times = observation_times(records, now_in_ms()).times
            rows = np.flatnonzero(wanted[np.searchsorted(wanted, times) % len(wanted)] == times)
            for record, time in zip(records[rows], times[rows].tolist(), strict=True):
                identity = _identity(record.partition, time, record.key, record.value)
                if identity in self.last_offsets:
                    self.last_offsets[identity] = record.offset


@dataclass
class _Triage:
    """Decides each record's fate, and how it is sent."""

    writer: TopicWriter
    standings: dict[str, LatestLabel]
    periods: Sequence[Period]
    last_offsets: dict[Identity, int]
    oldest_safe_timestamp: int
    seen: set[Identity] = field(default_factory=set)

    def fate(self, original: Original) -> Fate:
        source, identity = original.source, original.identity
        # The service repeats letters after a crash, and a run that lost its place meets old ones.
        if identity in self.seen or self.last_offsets.get(identity, -1) > source.offset:
            return "repeated"
        self.seen.add(identity)
        if are_set_aside(self.periods, np.array([source.timestamp]))[0]:
            return "set_aside"
        standing = self.standings.get(original.host)
        if standing is not None and standing.recorded_at > source.timestamp:
            return "superseded"
        return "replayed" if self.writer.fits(self.copy(source).message) else "oversized"

    def copy(self, source: Source) -> Placed:
        """Use the record's old partition, which keeps a host's records together under any hash."""
        if source.timestamp >= self.oldest_safe_timestamp:
            return Placed(source.partition, source.timestamp, source.message)
        key, value, old_headers = source.message
        headers = [header for header in old_headers if header[0] != REPLAYED_TIME_HEADER]
        headers.append((REPLAYED_TIME_HEADER, b"%d" % source.timestamp))
        return Placed(source.partition, now_in_ms(), (key, value, headers))


async def replay_dead_letters(
    kafka: KafkaSettings, topics: TopicSettings, group: str
) -> Counter[Fate]:
    """Deal with the letters that came since the last run. `group` is the service's."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        own_group = f"{group}.replay.{topics.input_topic}"
        dead = await enter(open_topic(kafka, topics.dead_letter_topic, own_group))
        reader = await enter(open_topic(kafka, topics.input_topic))
        writer = await enter(open_writer(kafka, topics.input_topic))

        starts, ends = await dead.committed(), await dead.ends()
        letters = await _survey(dead, reader, starts, ends)
        hosts = letters.hosts - {""}
        triage = _Triage(
            writer,
            standings=(await read_latest(kafka, topics.output_topic, hosts))[0] if hosts else {},
            periods=await read_periods(kafka, topics.input_topic),
            last_offsets=letters.last_offsets,
            oldest_safe_timestamp=await _oldest_safe_timestamp(reader),
        )

        fates: Counter[Fate] = Counter()
        async for batch in dead.batches(starts, ends):
            copies = []
            async for original in _originals(batch, reader):
                fate = triage.fate(original) if isinstance(original, Original) else original
                fates[fate] += 1
                if isinstance(original, Original) and fate == "replayed":
                    copies.append(triage.copy(original.source))
            await writer.write_placed(copies)
            await dead.commit({number: offset + 1 for number, offset, _ in batch.places.tolist()})
        return fates


async def _survey(
    dead: TopicReader, reader: TopicReader, starts: Offsets, ends: Offsets
) -> _Letters:
    letters = _Letters()
    async for batch in dead.batches(starts, ends):
        async for original in _originals(batch, reader):
            if isinstance(original, Original):
                letters.add(original)
    await letters.find_copies(reader)
    return letters


async def _oldest_safe_timestamp(reader: TopicReader) -> int:
    """Give the oldest timestamp that the topic keeps for long. Kafka deletes by timestamps."""
    kafka, topic, now = reader.kafka, reader.topic, now_in_ms()
    if await topic_setting(kafka, topic, "message.timestamp.type") == "LogAppendTime":
        return now
    retention = int(await topic_setting(kafka, topic, "retention.ms") or _DEFAULT_RETENTION_MS)
    return 0 if retention < 0 else now - retention // 2


async def _originals(letters: Records, reader: TopicReader) -> AsyncIterator[Original | Fate]:
    for letter, host in zip(letters, hosts_of(letters.messages), strict=True):
        source = source_of(letter)
        if source is None or source.topic != reader.topic:
            yield "foreign"
        elif source.is_whole:
            yield Original(source, host)
        else:
            yield await _fetch_original(source, reader)


async def _fetch_original(source: Source, reader: TopicReader) -> Original | Fate:
    """Fetch a record that was too large for its letter."""
    partition, offset = source.partition, source.offset
    if offset >= (await reader.ends()).get(partition, 0):
        return "expired"
    batches = [one async for one in reader.batches({partition: offset}, {partition: offset + 1})]
    if not batches:
        return "expired"
    dates = observation_times(batches[0], now_in_ms())
    # Another time means that the topic was made again, and this is another record.
    if dates.times[0] != source.timestamp and not dates.undated[0]:
        return "expired"
    [record], [host] = batches[0], hosts_of(batches[0].messages)
    message: Outgoing = record.key, record.value, list(record.headers)
    return Original(source._replace(message=message), host)


def _identity(partition: int, time: int, key: bytes | None, value: bytes | None) -> Identity:
    """Identify a record by its content, since a replayed copy has a new offset."""
    return partition, time, hash((key, value))
