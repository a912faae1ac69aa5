"""Find verdicts that lie buried under an older one of their host, and write them again.

Readers go by `observed_at`, but compaction keeps the last record written. The two agree as long as
a host's last record in each partition is also its newest. A late record, a repeat after a crash, a
frozen replica or a correction can each break that, and a copy of the newest record mends it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from spamicity.kernels import Bools, Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import WORD, are_equal, byte_at, first_bytes, word_at
from spamicity.records.messages import NULL, Messages, Spans
from stream.kafka.delivery import Outgoing
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader
from stream.kafka.wire.records import Record, Records
from stream.kafka.writing import Placed, TopicWriter
from stream.timestamps import now_in_ms
from stream.verdicts.fallbacks import FALLBACK_HEADER, Fallback
from stream.verdicts.format import OBSERVED_AT_HEADER, entries

RESTORED_HEADER = "spamicity.restored"
"""Marks a copy of a buried record."""

_TIME_FIELD = np.frombuffer(b'"observed_at":', np.uint8)
_PARTITION, _NEWEST, _TIME, _LAST = range(4)
_NO_TIME = 0
_MOST_DIGITS = 18
_ZERO, _NINE = b"09"
_ODD_MULTIPLIER = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class IndexedRecords:
    """Records of the verdict topic, with the two numbers that decide their order."""

    records: Records
    keys: Int64s
    """A hash of each record's key and partition. Compaction keeps one record for each."""
    times: Int64s
    """Each record's `observed_at`. One that is no verdict or tombstone has the time 0."""

    @classmethod
    def of(cls, records: Records) -> Self:
        messages = records.messages
        times = _times_in_values(messages.array, messages.values, _TIME_FIELD)
        others = np.flatnonzero(times == _NO_TIME)
        for row, record in zip(others.tolist(), records[others], strict=True):
            for entry in entries([record]):
                times[row] = min(max(entry.observed_at, _NO_TIME), 10**_MOST_DIGITS)
        partitions = records.places[:, 0].copy()
        return cls(records, _hashes(messages.array, messages.keys, partitions), times)


class OrderSearch:
    """Finds the newest and the last record of some keys, and then what to write for them.

    Give `add` each partition's records in order, and then give `copies` those of `second_range`.
    """

    def __init__(self, keys: Int64s) -> None:
        self._keys = np.unique(keys)
        # For each key: its partition, the newest record's offset and time, and the last offset.
        self._found = np.full((len(self._keys), 4), -1, np.int64)
        self._fallbacks: dict[int, Fallback] = {}

    def add(self, batch: IndexedRecords) -> None:
        rows, slots = self._match(batch.keys)
        records = batch.records[rows]
        _note_records(self._found, slots, records.places, batch.times[rows])
        newest = np.flatnonzero(records.places[:, 1] == self._found[slots, _NEWEST])
        for slot in self._fallbacks.keys() & slots[newest].tolist():
            del self._fallbacks[slot]
        marked = newest[records.messages.header(FALLBACK_HEADER)[newest, 0] != NULL]
        for record, slot in zip(records[marked], slots[marked].tolist(), strict=True):
            with suppress(msgspec.DecodeError):
                for entry in entries([record]):
                    self._fallbacks[slot] = Fallback(entry, record.offset)

    def settles(self, keys: Int64s, bounds: Int64s) -> Bools:
        """Mark the keys for which records before those that were added cannot matter."""
        slots = np.searchsorted(self._keys, keys)
        is_newest: Bools = self._found[slots, _TIME] >= bounds
        return is_newest & ~np.isin(slots, list(self._fallbacks))

    def second_range(self) -> tuple[Offsets, Offsets]:
        """Give the start and end offsets of the records that `copies` must see."""
        partitions, firsts, _, lasts = self._found.T.copy()
        is_wanted = firsts != lasts
        for slot, fallback in self._fallbacks.items():
            firsts[slot], is_wanted[slot] = fallback.first_unchecked, True
        starts, ends = {}, {}
        for partition in np.unique(partitions[is_wanted]).tolist():
            share = is_wanted & (partitions == partition)
            starts[partition], ends[partition] = (
                int(firsts[share].min()),
                int(lasts[share].max()) + 1,
            )
        return starts, ends

    def copies(self, batch: IndexedRecords) -> list[Placed]:
        rows, slots = self._match(batch.keys)
        newest, last = self._found[slots, _NEWEST], self._found[slots, _LAST]
        is_wanted = (batch.records.places[rows, 1] == newest) & (newest != last)
        if self._fallbacks:
            is_wanted |= np.array([slot in self._fallbacks for slot in slots.tolist()], np.bool_)
        copies, now = [], now_in_ms()
        wanted = zip(batch.records[rows[is_wanted]], slots[is_wanted].tolist(), strict=True)
        for record, slot in wanted:
            message = (
                self._choice(record, slot) if slot in self._fallbacks else self._copy(record, slot)
            )
            if message:
                key, value, headers = message
                marked = dict(headers) | {RESTORED_HEADER: b""}
                copies.append(Placed(record.partition, now, (key, value, list(marked.items()))))
        return copies

    def _copy(self, record: Record, slot: int) -> Outgoing:
        dated = OBSERVED_AT_HEADER, b"%d" % self._found[slot, _TIME]
        return record.key, record.value, [*record.headers, dated]

    def _choice(self, record: Record, slot: int) -> Outgoing | None:
        """Weigh a record against its key's fallback. At the key's last record, give the winner."""
        fallback = self._fallbacks[slot]
        for entry in entries([record]):
            fallback.consider(entry, record.offset)
        is_last = record.offset == self._found[slot, _LAST]
        if is_last and (fallback.is_replaced or fallback.offset != record.offset):
            return fallback.message(checked_to=record.offset + 1)
        return None

    def _match(self, keys: Int64s) -> tuple[Int64s, Int64s]:
        """Give the rows that have a sought key, and that key's place."""
        slots = np.searchsorted(self._keys, keys)
        rows = np.flatnonzero(slots < len(self._keys))
        rows = rows[self._keys[slots[rows]] == keys[rows]]
        return rows, slots[rows]


def key_hashes(hosts: Sequence[str], partitions: Sequence[int]) -> Int64s:
    """Hash hosts in the given partitions as `IndexedRecords` does."""
    names = Messages.of_values([host.encode() for host in hosts])
    return _hashes(names.array, names.values, np.array(partitions, np.int64))


async def restore_buried(
    reader: TopicReader, writer: TopicWriter, keys: Int64s, ends: Offsets
) -> int:
    """Search the partitions in `ends` for buried records of these keys. Copy and count them."""
    search = OrderSearch(keys)
    async for records in reader.batches({}, ends):
        search.add(IndexedRecords.of(records))
    count = 0
    async for records in reader.batches(*search.second_range()):
        copies = search.copies(IndexedRecords.of(records))
        await writer.write_placed(copies)
        count += len(copies)
    return count


@kernel
def _note_records(found: Int64s, slots: Int64s, places: Int64s, times: Int64s) -> None:
    for row, slot in enumerate(slots):
        partition, offset = places[row, 0], places[row, 1]
        if times[row] >= found[slot, _TIME]:
            found[slot, _NEWEST], found[slot, _TIME] = offset, times[row]
        found[slot, _PARTITION], found[slot, _LAST] = partition, offset


@kernel
def _hashes(data: Bytes, keys: Spans, partitions: Int64s) -> Int64s:
    hashes = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        start, end = keys[row, 0], keys[row, 1]
        state = _mixed(partitions[row] << 32 | end - start)
        for at in range(start, end, WORD):
            state = _mixed(state ^ first_bytes(word_at(data, at), min(end - at, WORD)))
        hashes[row] = _mixed(state)
    return hashes


@step
def _mixed(state: int) -> int:
    state *= _ODD_MULTIPLIER
    return state ^ (state >> 32 & 0xFFFFFFFF)


@kernel
def _times_in_values(data: Bytes, values: Spans, field: Bytes) -> Int64s:
    """Read the number after `field`, which the service writes near each value's end."""
    times = np.full(len(values), _NO_TIME, np.int64)
    for row in range(len(values)):
        start, end = values[row, 0], values[row, 1]
        for at in range(end - len(field), start, -1):
            if are_equal(data, at, field, 0, len(field)):
                times[row] = _whole_number(data, at + len(field), end)
                break
    return times


@step
def _whole_number(data: Bytes, start: int, end: int) -> int:
    number = 0
    for at in range(start, min(end, start + _MOST_DIGITS)):
        if not _ZERO <= byte_at(data, at) <= _NINE:
            return number
        number = 10 * number + byte_at(data, at) - _ZERO
    return _NO_TIME
