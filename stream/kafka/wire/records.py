"""Unpack record batches into columns, in a kernel.

aiokafka would make an object for each record, which costs more than decoding and scoring it, and
would stop for good at a header whose name is not UTF-8.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from spamicity.errors import SpamicityError
from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import byte_at
from spamicity.records.messages import NULL, Headers, Messages, Spans
from stream.kafka.wire.record_batches import RecordBatch

MAX_BATCH_ITEMS = 250_000
"""The most records, and the most headers, in a batch. Each takes far more room once unpacked."""

_SMALLEST_RECORD_BYTES = 7
_ALL_SOUND = -1


class Corrupt(SpamicityError):
    """A batch is damaged, so its partition cannot be read past it."""

    def __init__(self, batch: RecordBatch) -> None:
        self.partition, self.offset = batch.partition, batch.start
        super().__init__(
            f"the batch at offset {self.offset} of partition {self.partition} "
            f"{batch.fault or 'is malformed'}: restore it, or move the group's offset beyond it"
        )

    def holds_up(self, batch: RecordBatch) -> bool:
        return batch.partition == self.partition and batch.start >= self.offset


class TooManyItems(Exception):
    """A batch has more records or headers than MAX_BATCH_ITEMS."""

    def __init__(self, index: int) -> None:
        self.index = index


class Record(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


@dataclass(frozen=True)
class Records:
    topic: str
    messages: Messages
    places: Int64s
    """(records, 3): partition, offset and timestamp."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice | Int64s) -> Self:
        return type(self)(self.topic, self.messages[rows], self.places[rows])

    def __iter__(self) -> Iterator[Record]:
        messages, part = self.messages, self.messages.part
        columns = self.places, messages.keys, messages.values, messages.header_rows
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for (partition, offset, timestamp), key, value, (first, last) in rows:
            spans = messages.headers[first:last].tolist() if first < last else ()
            headers = [((part(n) or b"").decode(errors="replace"), part(v)) for n, v in spans]
            yield Record(self.topic, partition, offset, timestamp, part(key), part(value), headers)

    @property
    def timestamps(self) -> Int64s:
        """Return a view, which may be written to."""
        return self.places[:, 2]


def unpack(topic: str, batches: Sequence[RecordBatch]) -> Records:
    """Index the records of decompressed batches. This raises Corrupt or TooManyItems."""
    for index, batch in enumerate(batches):
        if batch.fault:
            raise Corrupt(batch)
        if batch.count > MAX_BATCH_ITEMS:
            raise TooManyItems(index)
    data = b"".join([*(batch.payload for batch in batches), b"\0"])
    table = np.array([_facts_of(batch) for batch in batches], np.int64).reshape(-1, 7)
    unsound, malformed, places, *spans = _index(np.frombuffer(data, np.uint8), table)
    if unsound != _ALL_SOUND:
        raise Corrupt(batches[unsound]) if malformed else TooManyItems(unsound)
    return Records(topic, Messages(data, *spans), places)


def _facts_of(batch: RecordBatch) -> tuple[int, ...]:
    """Return the batch's row of the table that `_index` reads."""
    times = batch.base_timestamp, batch.shares_timestamp
    return len(batch.payload), batch.count, batch.partition, batch.start, batch.base_offset, *times


@kernel
def _index(data: Bytes, batches: Int64s) -> tuple[int, bool, Int64s, Spans, Spans, Spans, Int64s]:
    """Return the first unsound batch, whether it is malformed, and the columns."""
    room = np.minimum(np.maximum(batches[:, 1], 0), batches[:, 0] // _SMALLEST_RECORD_BYTES).sum()
    places = np.empty((room, 3), np.int64)
    keys, values, header_rows = np.empty((3, room, 2), np.int64)
    headers_at = np.empty(room, np.int64)
    unsound, malformed, row, headers, end = _ALL_SOUND, False, 0, 0, 0
    for batch in range(len(batches)):
        size, count, partition, start, base_offset, base_time, shares_time = batches[batch]
        at, end, headers_before = end, end + size, headers
        while count > 0 and at + _SMALLEST_RECORD_BYTES <= end and row < room:
            at = _varint(data, at)[1] + 1  # Its length and attributes tell nothing new.
            time_delta, at = _varint(data, at)
            offset_delta, at = _varint(data, at)
            places[row, 0], places[row, 1] = partition, base_offset + offset_delta
            places[row, 2] = base_time if shares_time else base_time + time_delta
            keys[row, 0], keys[row, 1], at = _field(data, at)
            values[row, 0], values[row, 1], at = _field(data, at)
            header_count, at = _varint(data, at)
            header_count = max(0, min(header_count, end - at))
            headers_at[row] = at
            header_rows[row, 0], header_rows[row, 1] = headers, headers + header_count
            for _ in range(2 * header_count):
                at = _field(data, at)[2]
            if places[row, 1] >= start:
                row, headers = row + 1, headers + header_count
            count -= 1
        malformed = count != 0 or at != end
        if malformed or headers - headers_before > MAX_BATCH_ITEMS:
            unsound, row, headers = batch, 0, 0
            break
    spans = _header_spans(data, headers_at[:row], header_rows, headers)
    return unsound, malformed, places[:row], keys[:row], values[:row], header_rows[:row], spans


@kernel
def _header_spans(data: Bytes, starts: Int64s, header_rows: Spans, count: int) -> Int64s:
    spans = np.empty((count, 2, 2), np.int64)
    for row in range(len(starts)):
        at = starts[row]
        for header in range(header_rows[row, 0], header_rows[row, 1]):
            for half in range(2):
                spans[header, half, 0], spans[header, half, 1], at = _field(data, at)
    return spans


@step
def _field(data: Bytes, at: int) -> tuple[int, int, int]:
    """Return the span of the bytes that a length announces, and where they end."""
    length, at = _varint(data, at)
    end = at + min(length, len(data) - at)
    return (NULL, NULL, at) if length < 0 else (at, end, end)


@step
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """Return a zigzag number, and where it ends. Past the data's end it reads as zero."""
    bits = shift = 0
    byte = 0x80
    while byte & 0x80 and at < len(data) and shift < 64:
        byte = byte_at(data, at)
        bits |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return (bits >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
