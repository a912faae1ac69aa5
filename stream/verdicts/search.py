"""Find one host's latest verdict, and the input record behind it, without reading whole topics."""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spamicity.records.decoding import hosts_of
from spamicity.records.messages import Messages
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader
from stream.kafka.wire.records import Record, Records
from stream.timestamps import now_in_ms, observation_times
from stream.verdicts.format import Entry, entries
from stream.verdicts.latest import Census, Latest
from stream.verdicts.lookup.store import Stored, peek

_FIRST_WINDOW_OFFSETS = 50_000
_SAMPLED_OFFSETS = 64
_INPUT_WINDOW_OFFSETS = 20_000
_FRESH_STORE_SECONDS = 3600


async def find_verdict(reader: TopicReader, host: str, store: Path) -> Stored | None:
    """Find a host's latest verdict or tombstone.

    The store of a `lookup`, if it is there and fresh, has the answer up to its offsets. Otherwise
    the host's partition is read backwards from its end until the host is met.
    """
    ends = await reader.ends()
    latest = Latest(len(ends))
    progress, stored = peek(store, host)
    is_fresh = progress.is_complete and time.time() - progress.current_at < _FRESH_STORE_SECONDS
    if is_fresh and progress.topic_id == await reader.topic_id():
        found = await _entries_between(reader, host, progress.offsets, ends)
    else:
        stored, home = None, latest.home(host)
        sample = await _first_entries(reader, ends)
        has_moved_hosts = any(latest.home(entry.host) != entry.partition for entry in sample)
        if has_moved_hosts:  # Partitions were added, so the host may be in any.
            found = await _entries_between(reader, host, {}, ends)
        else:
            found = await _last_entries(reader, host, home, ends[home])

    if stored:
        latest.standings[host] = stored
    for entry in found:
        if latest.add(entry):
            stored = Stored.of(entry)
    return stored


async def find_record(reader: TopicReader, host: str, recorded_at: int) -> Messages | None:
    """Find a host's input record of this time, through Kafka's index of timestamps."""
    ends = await reader.ends()
    home = Latest(len(ends)).home(host)
    in_seconds = [recorded_at // 1000] if recorded_at % 1000 == 0 else []
    for timestamp in (recorded_at, *in_seconds):
        starts = await reader.offsets_at(timestamp)
        # A producer may have used another key or partitioner, so the others are tried too.
        for partitions in (starts.keys() & {home}, starts.keys() - {home}):
            window = {n: min(ends[n], starts[n] + _INPUT_WINDOW_OFFSETS) for n in partitions}
            async for records in reader.batches(starts, window):
                times = observation_times(records, now_in_ms()).times
                messages = records.messages[np.flatnonzero(times == recorded_at)]
                rows = [row for row, name in enumerate(hosts_of(messages)) if name == host]
                if rows:
                    return messages[np.array(rows[-1:])]
    return None


async def _first_entries(reader: TopicReader, ends: Offsets) -> list[Entry]:
    """Sample the start of each partition. Raises SpamicityError if it holds no verdicts."""
    starts, census = await reader.offsets_at(0), Census()
    window = {n: min(ends[n], start + _SAMPLED_OFFSETS) for n, start in starts.items()}
    sample = [entry async for run in reader.read(starts, window) for entry in census.entries(run)]
    census.check(reader.topic)
    return sample


async def _last_entries(reader: TopicReader, host: str, partition: int, end: int) -> list[Entry]:
    """Read a partition backwards, in windows that double, until it gives the host's latest."""
    found: list[Entry] = []
    size, stop = _FIRST_WINDOW_OFFSETS, 0
    while end > stop:
        start = max(stop, end - size)
        found = await _entries_between(reader, host, {partition: start}, {partition: end}) + found
        end, size = start, 2 * size
        if found:
            # A newer verdict may lie under a late one, but was written after the late one's time.
            newest = max(entry.observed_at for entry in found)
            stop = (await reader.offsets_at(newest)).get(partition, end)
    return found


async def _entries_between(
    reader: TopicReader, host: str, starts: Offsets, ends: Offsets
) -> list[Entry]:
    found: list[Entry] = []
    async for records in reader.batches(starts, ends):
        found += entries(_with_key(records, host.encode()))
    return found


def _with_key(records: Records, key: bytes) -> Iterable[Record]:
    """Pick the records with a key. Searching the bytes first passes over most batches at once."""
    if key not in records.messages.data:
        return ()
    spans = records.messages.keys
    rows = np.flatnonzero(spans[:, 1] - spans[:, 0] == len(key))
    return (record for record in records[rows] if record.key == key)
