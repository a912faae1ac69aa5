"""Parts are the files of sorted rows that the steps of an extraction pass to each other.

A row belongs to one of BUCKETS buckets, by a hash of its host. A part holds its rows, then the
offset of each bucket, then a report, then the report's length. So a worker can fetch its own
buckets from every part, and no process has to see all rows.
"""

import heapq
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import IO, NamedTuple

import msgspec

from spamicity.archives import storage
from spamicity.errors import SpamicityError

BUCKETS = 1024
ALL_BUCKETS = range(BUCKETS)
SORT_BYTES = 64 << 20
"""Sorting keeps about this much in memory, and the rest in a temporary file."""

_PART_BLOCK_BYTES = 4 << 20
_RUN_BLOCK_BYTES = 1 << 16
_BYTES_OF_A_ROW_OBJECT = 200

_ROW_HEADER = struct.Struct("<HII")  # The bucket, the key's length and the value's length.
_OFFSETS = struct.Struct(f"<{BUCKETS + 1}Q")
_REPORT_LENGTH = struct.Struct("<Q")

Row = tuple[int, bytes, bytes]
"""A bucket, a key and a value. Rows sort in that order."""


class Report(msgspec.Struct):
    """What a step met while it made a part."""

    counts: Counter[str] = msgspec.field(default_factory=Counter)
    damage: str = ""
    """A sentence about the first damage in an archive."""


class Part(NamedTuple):
    location: str
    row_bytes: int
    report: Report
    is_reused: bool = False
    """This is true if an earlier run made the part."""


def bucket_of(name: bytes) -> int:
    return zlib.crc32(name) % BUCKETS


def write_part(location: str, rows: Iterable[Row], report: Report) -> Part:
    """Write sorted rows, and then the report, which the rows' generator may still be filling."""
    with storage.writing(location) as file:
        sizes = _write_rows(file, rows)
        encoded = msgspec.msgpack.encode([report.counts, report.damage])
        file.write(_OFFSETS.pack(0, *accumulate(sizes)))
        file.write(encoded + _REPORT_LENGTH.pack(len(encoded)))
    return Part(location, sum(sizes), report)


def find_part(location: str) -> Part | None:
    """Return the part that an earlier run wrote, or None if it is missing or not whole."""
    size = storage.size_of(location) or 0
    report_end = size - _REPORT_LENGTH.size
    if report_end < _OFFSETS.size:
        return None
    (length,) = _REPORT_LENGTH.unpack(storage.read_range(location, report_end, size))
    row_bytes = report_end - length - _OFFSETS.size
    if row_bytes < 0:
        return None
    tail = storage.read_range(location, row_bytes, report_end)
    if _OFFSETS.unpack_from(tail)[-1] != row_bytes or not length:
        return None
    counts, damage = msgspec.msgpack.decode(tail[_OFFSETS.size :])
    return Part(location, row_bytes, Report(Counter(counts), damage), is_reused=True)


def read_parts(parts: Iterable[Part], buckets: range = ALL_BUCKETS) -> Iterator[Row]:
    """Yield the rows that lie in some buckets, one part after another."""
    for part in parts:
        read_range = partial(storage.read_range, part.location)
        offsets = _OFFSETS.unpack(read_range(part.row_bytes, part.row_bytes + _OFFSETS.size))
        start, end = offsets[buckets.start], offsets[buckets.stop]
        yield from _read_rows(read_range, start, end, _PART_BLOCK_BYTES)


def sort_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Sort any number of rows in bounded memory, by merging sorted runs from a temporary file."""
    with tempfile.TemporaryFile() as file:

        def read_range(start: int, end: int) -> bytes:
            file.seek(start)
            return file.read(end - start)

        runs = []
        held: list[Row] = []
        held_bytes = 0
        for row in rows:
            held.append(row)
            held_bytes += len(row[1]) + len(row[2]) + _BYTES_OF_A_ROW_OBJECT
            if held_bytes > SORT_BYTES:
                start = file.tell()
                _write_rows(file, sorted(held))
                runs.append(_read_rows(read_range, start, file.tell(), _RUN_BLOCK_BYTES))
                held, held_bytes = [], 0
        yield from heapq.merge(sorted(held), *runs)


def _write_rows(file: IO[bytes], rows: Iterable[Row]) -> list[int]:
    """Write rows, and return the number of bytes that each bucket took."""
    sizes = [0] * BUCKETS
    block = bytearray()
    for bucket, key, value in rows:
        block += _ROW_HEADER.pack(bucket, len(key), len(value)) + key
        block += value
        sizes[bucket] += _ROW_HEADER.size + len(key) + len(value)
        if len(block) > _RUN_BLOCK_BYTES:
            file.write(block)
            block.clear()
    file.write(block)
    return sizes


def _read_rows(
    read_range: Callable[[int, int], bytes], start: int, end: int, block_bytes: int
) -> Iterator[Row]:
    data = b""
    for block_start in range(start, end, block_bytes):
        data += read_range(block_start, min(block_start + block_bytes, end))
        position = 0
        while position + _ROW_HEADER.size <= len(data):
            bucket, key_length, value_length = _ROW_HEADER.unpack_from(data, position)
            value_start = position + _ROW_HEADER.size + key_length
            row_end = value_start + value_length
            if row_end > len(data):
                break
            yield bucket, data[value_start - key_length : value_start], data[value_start:row_end]
            position = row_end
        data = data[position:]
    if data:
        raise SpamicityError("a file in the work folder is damaged: delete the folder")
