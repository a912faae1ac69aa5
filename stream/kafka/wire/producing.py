"""Write record batches in a kernel, for aiokafka's producer to send.

Its own builder takes a call for each record, and has a slow checksum. This one knows only records
with a key, a value and no headers. The format is the one that `record_batches` reads.
"""

import struct
from collections.abc import Iterator

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from google_crc32c import value as crc32c

from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import byte_at
from spamicity.records.messages import Messages, Spans
from stream.kafka.positions import UNKNOWN_EPOCH
from stream.kafka.wire.record_batches import FORMAT

_UNCHECKED_HEADER = struct.Struct(">qiibI")
_CHECKED_HEADER = struct.Struct(">hiqqqhii")
_HEADER_BYTES = _UNCHECKED_HEADER.size + _CHECKED_HEADER.size
_LENGTH_FROM = 12
_NO_PRODUCER = (-1, -1, 0)
_MOST_RECORD_OVERHEAD = 23  # Four numbers of up to five bytes, and three of one.


class WrittenBatch(BatchBuilder):  # type: ignore[misc]
    """Holds finished records. The header waits, as the producer numbers a batch when it leaves."""

    def __init__(self, records: Bytes, count: int, timestamp: int) -> None:
        self._records, self._relative_offset, self._timestamp = records, count, timestamp
        self._producer_state = _NO_PRODUCER
        self._closed = True

    def size(self) -> int:
        return _HEADER_BYTES + len(self._records)

    def _set_producer_state(self, producer_id: int, epoch: int, first_sequence: int) -> None:
        self._producer_state = producer_id, epoch, first_sequence

    def _build(self) -> bytes:
        count, times = self._relative_offset, (self._timestamp, self._timestamp)
        header = _CHECKED_HEADER.pack(0, count - 1, *times, *self._producer_state, count)
        checked = header + self._records.data
        length = self.size() - _LENGTH_FROM
        return _UNCHECKED_HEADER.pack(0, length, UNKNOWN_EPOCH, FORMAT, crc32c(checked)) + checked


def max_batch_bytes(producer: AIOKafkaProducer) -> int:
    return int(producer._message_accumulator._batch_size)


def written_batches(
    messages: Messages, rows: Int64s, timestamp: int, max_bytes: int
) -> Iterator[WrittenBatch]:
    """Write these rows in order. Only a batch of one record may be over `max_bytes`."""
    room = max_bytes - _HEADER_BYTES
    while len(rows):
        records, count = _write_records(messages.array, messages.keys, messages.values, rows, room)
        yield WrittenBatch(records, count, timestamp)
        rows = rows[count:]


@kernel
def _write_records(
    data: Bytes, keys: Spans, values: Spans, rows: Int64s, room: int
) -> tuple[Bytes, int]:
    """Write the first row and as many more as surely fit. Return the bytes and the count."""
    count = size = 0
    for row in rows:
        most = _length(keys, row) + _length(values, row) + _MOST_RECORD_OVERHEAD
        if count and size + most > room:
            break
        count, size = count + 1, size + most
    records, at = np.empty(size, np.uint8), 0
    for offset in range(count):
        row = rows[offset]
        key, value = _length(keys, row), _length(values, row)
        numbers = _varint_size(offset) + _varint_size(key) + _varint_size(value)
        at = _put_varint(records, at, 3 + numbers + key + value)
        records[at] = records[at + 1] = 0  # It has no attributes, and the batch's timestamp.
        at = _put_varint(records, at + 2, offset)
        at = _put_field(records, at, data, keys[row, 0], key)
        at = _put_field(records, at, data, values[row, 0], value)
        at = _put_varint(records, at, 0)  # It has no headers.
    return records[:at], count


@step
def _length(spans: Spans, row: int) -> int:
    return spans[row, 1] - spans[row, 0]  # type: ignore[no-any-return]


@step
def _put_field(records: Bytes, at: int, data: Bytes, start: int, length: int) -> int:
    at = _put_varint(records, at, length)
    for offset in range(length):
        records[np.uint64(at + offset)] = byte_at(data, start + offset)
    return at + length


@step
def _put_varint(records: Bytes, at: int, number: int) -> int:
    """Write a number from 0 up in zigzag form, and return where it ends."""
    size = _varint_size(number)
    for place in range(size):
        records[at + place] = 2 * number >> 7 * place & 0x7F | (place < size - 1) << 7
    return at + size


@step
def _varint_size(number: int) -> int:
    size = 1
    while 2 * number >> 7 * size:
        size += 1
    return size
