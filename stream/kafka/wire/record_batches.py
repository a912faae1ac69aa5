"""Split what a broker sends for a partition into record batches, checked but not yet unpacked.

The format is at https://kafka.apache.org/44/implementation/message-format/.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Self

import msgspec
from google_crc32c import value as crc32c  # aiokafka's own is 15 times slower.
from msgspec.structs import replace

from stream.kafka.positions import UNKNOWN_EPOCH, Jump, Position
from stream.kafka.wire.compression import decompress

_HEADER = struct.Struct(">qiibIhiqqq6xi")
_LENGTH_FROM, _CHECKSUM_FROM = 12, 21
FORMAT = 2
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20


class RecordBatch(msgspec.Struct, gc=False):
    """Moves its partition's position from `start` to `next_offset`, even with no records."""

    partition: int
    start: int
    """Records before this are not wanted. A fetch gets the whole batch that holds its offset."""
    next_offset: int
    leader_epoch: int = UNKNOWN_EPOCH
    count: int = 0
    base_offset: int = 0
    base_timestamp: int = 0
    shares_timestamp: bool = False
    codec: int = 0
    payload: bytes | memoryview = b""
    fault: str | None = None
    jump: Jump | None = None

    @property
    def end(self) -> Position:
        return Position(self.next_offset, self.leader_epoch)

    def decompressed(self) -> Self:
        """Return the batch with a plain payload, or else with a fault or a jump."""
        if not self.codec:
            return self
        try:
            payload = decompress(self.codec, self.payload)
        except ValueError as error:
            return replace(self, fault=f"cannot be decompressed ({error})")
        return self.passed_over() if payload is None else replace(self, codec=0, payload=payload)

    def passed_over(self) -> Self:
        """Return the batch without its records, which are too many or too large to unpack."""
        jump = Jump(
            "oversized", self.partition, max(self.start, self.base_offset), self.next_offset
        )
        return replace(self, count=0, codec=0, payload=b"", jump=jump)


def committed_batches(
    data: bytes | memoryview, partition: int, start: int, aborted: Iterable[tuple[int, int]]
) -> Iterator[RecordBatch]:
    """Yield the batches up to the first with a fault, leaving out the records of aborted ones.

    `aborted` has the producer and the first offset of each aborted transaction.
    """
    to_abort = sorted(((first, producer) for producer, first in aborted), reverse=True)
    aborting = set()
    rest = memoryview(data)
    while len(rest) >= _HEADER.size:
        header = _HEADER.unpack_from(rest)
        base, length, epoch, version, checksum, flags = header[:6]
        last, first_time, last_time, producer, count = header[6:]
        size, next_offset = max(_LENGTH_FROM + length, _HEADER.size), base + last + 1
        if size > len(rest):  # The fetch's size limit cut it short.
            return
        if version != FORMAT or crc32c(rest[_CHECKSUM_FROM:size]) != checksum:
            fault = "has a wrong checksum" if version == FORMAT else "predates Kafka 0.11"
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
            yield RecordBatch(partition, start, next_offset, epoch)
        else:
            yield RecordBatch(
                partition,
                start,
                next_offset,
                epoch,
                count=count,
                base_offset=base,
                base_timestamp=last_time if flags & _APPEND_TIME else first_time,
                shares_timestamp=bool(flags & _APPEND_TIME),
                codec=flags & _CODEC,
                payload=payload,
            )
        start = next_offset
