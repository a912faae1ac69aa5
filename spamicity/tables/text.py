"""Read a text file, compressed or not, as blocks of whole and numbered lines."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from spamicity.kernels import Int64s
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.tables.batches import BATCH_BYTES

Line = tuple[int, str]
"""A line's number in the file, and its text without the line end."""

TOO_LONG = f"the line is over the limit of {MAX_RECORD_BYTES:,} bytes"

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}
_find_line_end = re.compile(rb"[\r\n]").search


@dataclass(frozen=True)
class Block:
    first_line: int
    data: bytes
    """Each line ends with a line feed."""

    @cached_property
    def starts(self) -> Int64s:
        """Give the place where each line starts, and then where the last one ends."""
        return np.append(0, np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1)

    @property
    def too_long(self) -> Int64s:
        """Give the numbers of the lines that are over the limit."""
        return self.first_line + np.flatnonzero(np.diff(self.starts) > MAX_RECORD_BYTES + 1)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def lines(self) -> Iterator[Line]:
        """Yield the lines that are not blank. A byte that is not UTF-8 spoils only its cell."""
        for number, data in enumerate(io.BytesIO(self.data), self.first_line):
            text = data[:-1].decode(errors="replace")
            if text.strip():
                yield number, text

    def parts(self, most_lines: int, from_line: int = 1) -> Iterator["Block"]:
        """Cut the block into parts of about equal length, leaving out what is above `from_line`."""
        first = min(max(from_line - self.first_line, 0), len(self))
        count = math.ceil((len(self) - first) / most_lines)
        for start, stop in pairwise(np.linspace(first, len(self), count + 1, dtype=int).tolist()):
            data = self.data[self.starts[start] : self.starts[stop]]
            yield self if stop - start == len(self) else Block(self.first_line + start, data)


def read_blocks(file: io.BufferedReader) -> Iterator[Block]:
    """Yield the file's blocks. A line far over the limit is cut short, though not to within it."""
    start = file.peek()
    compression = next((name for key, name in _COMPRESSIONS.items() if start.startswith(key)), None)
    stream = io.BufferedReader(pa.CompressedInputStream(file, compression)) if compression else file
    # Once it has freed this much, glibc reuses memory for blocks and does not map fresh pages.
    bytes(8 * BATCH_BYTES)
    first_line = 1
    for piece in iter(lambda: stream.read(BATCH_BYTES), b""):
        data = piece + _rest_of_line(stream)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.endswith(b"\n"):
            data += b"\n"
        block = Block(first_line, data.removeprefix(codecs.BOM_UTF8))
        first_line += len(block)
        yield block


def _rest_of_line(stream: io.BufferedReader) -> bytes:
    """Read past the next line end of any kind. Of a very long line, keep only the start."""
    kept = b""
    for ahead in iter(stream.peek, b""):
        end = _find_line_end(ahead)
        part = stream.read(end.end() if end else len(ahead))
        if len(kept) <= MAX_RECORD_BYTES:
            kept += part
        if end:
            if part.endswith(b"\r") and stream.peek().startswith(b"\n"):
                stream.read(1)
            break
    return kept
