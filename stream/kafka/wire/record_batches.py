"""Split what a broker sends for a partition into record batches, checked but not yet unpacked.

The format is at https://kafka.apache.org/44/implementation/message-format/.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Self

import msgspec
from aiokafka import codec
from google_crc32c import value as crc32c  # aiokafka's own is 15 times slower.
from msgspec.structs import replace

_HEADER = struct.Struct(">qi4xbIhiqqq6xi")
_LENGTH_FROM, _CHECKSUM_FROM = 12, 21
_FORMAT = 2
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECODERS = {
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}


class RecordBatch(msgspec.Struct, gc=False):
    """It moves its partition's position from `start` to `next_offset`, even with no records."""

    partition: int
    start: int
    """Records before this are not wanted. A fetch gets the whole batch that holds its offset."""
    next_offset: int
    count: int = 0
    base_offset: int = 0
    base_timestamp: int = 0
    shares_timestamp: bool = False
    codec: int = 0
    payload: bytes | memoryview = b""
    fault: str | None = None

    def decompressed(self) -> Self:
        if not self.codec:
            return self
        try:
            return replace(self, codec=0, payload=memoryview(_DECODERS[self.codec](self.payload)))
        except Exception as error:  # Each codec has errors of its own.
            return replace(self, fault=f"cannot be decompressed ({error!r})")


def committed_batches(
    data: bytes, partition: int, start: int, aborted: Iterable[tuple[int, int]]
) -> Iterator[RecordBatch]:
    """Up to the first with a fault. `aborted` has each such transaction's producer and start."""
    to_abort = sorted(((first, producer) for producer, first in aborted), reverse=True)
    aborting = set()
    rest = memoryview(data)
    while len(rest) >= _HEADER.size:
        base, length, version, checksum, flags, last, first_time, last_time, producer, count = (
            _HEADER.unpack_from(rest)
        )
        size, next_offset = max(_LENGTH_FROM + length, _HEADER.size), base + last + 1
        if size > len(rest):  # The fetch's size limit cut it short.
            return
        if version != _FORMAT or crc32c(rest[_CHECKSUM_FROM:size]) != checksum:
            fault = "has a wrong checksum" if version == _FORMAT else "predates Kafka 0.11"
            yield RecordBatch(partition, start, start, fault=fault)
            return
        payload, rest = rest[_HEADER.size : size], rest[size:]

        while to_abort and to_abort[-1][0] < next_offset:
            aborting.add(to_abort.pop()[1])
        if flags & _CONTROL:  # It marks the end of its producer's transaction.
            aborting.discard(producer)
        if next_offset <= start:
            continue
        if flags & _CONTROL or (flags & _TRANSACTIONAL and producer in aborting) or not count:
            yield RecordBatch(partition, start, next_offset)
        else:
            yield RecordBatch(
                partition,
                start,
                next_offset,
                count=count,
                base_offset=base,
                base_timestamp=last_time if flags & _APPEND_TIME else first_time,
                shares_timestamp=bool(flags & _APPEND_TIME),
                codec=flags & _CODEC,
                payload=payload,
            )
        start = next_offset
