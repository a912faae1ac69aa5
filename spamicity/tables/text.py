"""A text file as blocks of whole, numbered lines."""

import codecs
import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spamicity.kernels import Int64s
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.tables.cells import CHUNK_BYTES

Line = tuple[int, str]
"""Its number in the file, and its text without the line end."""

TOO_LONG = f"the line is over the limit of {MAX_RECORD_BYTES:,} bytes"

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Block:
    first_line: int
    data: bytes
    """Each line ends with a line feed."""

    @cached_property
    def starts(self) -> Int64s:
        """Where each line starts, and then where the last one ends."""
        return np.append(0, np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def line(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.starts[row + 1] - 1]

    def lines(self) -> Iterator[Line]:
        """Those that are not blank."""
        for row in range(len(self)):
            if (text := decoded(self.line(row))).strip():
                yield self.first_line + row, text

    def part(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= len(self):
            return self
        data = self.data[self.starts[start] : self.starts[min(stop, len(self))]]
        return Block(self.first_line + start, data)

    def parts(self, most_lines: int) -> Iterator["Block"]:
        return (self.part(row, row + most_lines) for row in range(0, len(self), most_lines))


def decoded(data: bytes) -> str:
    """A byte that is not UTF-8 spoils only its own cell."""
    return data.decode(errors="replace")


def read_blocks(file: io.BufferedReader) -> Iterator[Block]:
    """A line far over the limit is cut short, though not to within it."""
    stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
    # Once it has freed this much, glibc reuses memory for blocks and does not map fresh pages.
    bytes(8 * CHUNK_BYTES)
    first_line = 1
    for data in _whole_lines(stream):
        block = Block(first_line, data.removeprefix(codecs.BOM_UTF8))
        first_line += len(block)
        yield block


def _whole_lines(stream: io.BufferedReader | gzip.GzipFile) -> Iterator[bytes]:
    rest, is_cut = b"", False
    while piece := _with_line_feeds(stream):
        if is_cut:
            _, line_end, piece = piece.partition(b"\n")
            is_cut = not line_end
        if end := piece.rfind(b"\n") + 1:
            yield b"".join([rest, memoryview(piece)[:end]])
            rest = b""
        rest += piece[end:]
        if len(rest) > MAX_RECORD_BYTES:
            yield rest + b"\n"
            rest, is_cut = b"", True


def _with_line_feeds(stream: io.BufferedReader | gzip.GzipFile) -> bytes:
    """The next piece of the file, in which a line feed ends each line, the last one too."""
    piece = stream.read(CHUNK_BYTES)
    following = stream.peek(1)[:1]
    if piece.endswith(b"\r") and following == b"\n":
        piece += stream.read(1)
    elif piece and not following and not piece.endswith(b"\n"):
        piece += b"\n"
    return piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece
