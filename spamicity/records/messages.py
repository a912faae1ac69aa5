"""Undecoded records as places in one buffer. An object for each would cost more than scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spamicity.kernels import Bools, Bytes, Int64s, kernel
from spamicity.kernels.bytewise import are_equal, byte_at

Headers = Sequence[tuple[str, bytes | None]]
Spans = Int64s
"""(count, 2): where each of some parts starts and ends, or NULL twice."""

NULL = -1
_NEWLINE = ord("\n")
_NO_HEADERS = np.empty((0, 2, 2), np.int64)


@dataclass(frozen=True)
class Messages:
    data: bytes
    """Ends in a NUL, which stops any scan."""
    keys: Spans
    values: Spans
    header_rows: Spans
    """Each message's rows in `headers`."""
    headers: Int64s
    """(headers, 2, 2): the span of each one's name, and of its value."""

    @classmethod
    def of_values(cls, values: Sequence[bytes]) -> Self:
        """Wrap records that did not come by Kafka, and so have no keys or headers."""
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        return cls._of_joined(b"\0".join([*values, b""]), np.cumsum(sizes + 1) - 1)

    @classmethod
    def of_lines(cls, text: bytes) -> Self:
        """Take each line as a value. The last line too must end in a newline."""
        [ends] = (np.frombuffer(text, np.uint8) == _NEWLINE).nonzero()
        return cls._of_joined(text + b"\0", ends)

    @classmethod
    def _of_joined(cls, data: bytes, ends: Int64s) -> Self:
        """Wrap values that have one byte between each two."""
        spans = np.zeros((len(ends), 2), np.int64)
        spans[1:, 0], spans[:, 1] = ends[:-1] + 1, ends
        nulls = np.full_like(spans, NULL)
        return cls(data, nulls, spans, nulls, _NO_HEADERS)

    def with_keys(self, keys: Spans) -> Self:
        return type(self)(self.data, keys, self.values, self.header_rows, self.headers)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Int64s) -> Self:
        spans = self.keys[rows], self.values[rows], self.header_rows[rows]
        return type(self)(self.data, *spans, self.headers)

    @property
    def array(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)

    def part(self, span: Sequence[int] | Int64s) -> bytes | None:
        start, end = span
        return None if start == NULL else self.data[start:end]

    def value(self, row: int) -> bytes:
        return self.part(self.values[row]) or b""

    def header(self, name: str) -> Spans:
        """Find the value of each message's last header of this name."""
        wanted = np.frombuffer(name.encode(), np.uint8)
        return _last_named(self.array, self.header_rows, self.headers, wanted)

    def texts(self, spans: Spans) -> list[str | None]:
        """Decode parts, with None for a null. Bytes that are not UTF-8 become lone surrogates."""
        if (spans == NULL).all():
            return [None] * len(spans)
        joined, is_odd = _joined_ascii(self.array, spans)
        texts: list[str | None] = [*str(joined.data, "ascii").split("\0")[:-1]]
        for row in np.flatnonzero(is_odd).tolist():
            part = self.part(spans[row])
            texts[row] = None if part is None else part.decode(errors="surrogateescape")
        return texts

    def rows(self, size: int) -> Bytes:
        """Give the first bytes of each value as (messages, size), or zeros if it is too short."""
        return _rows(self.array, self.values, size)


@kernel
def _last_named(data: Bytes, header_rows: Spans, headers: Int64s, name: Bytes) -> Spans:
    spans = np.full_like(header_rows, NULL)
    for message in range(len(spans)):
        for header in range(header_rows[message, 0], header_rows[message, 1]):
            start = headers[header, 0, 0]
            size = headers[header, 0, 1] - start
            if size == len(name) and are_equal(data, start, name, 0, size):
                spans[message, 0], spans[message, 1] = headers[header, 1, 0], headers[header, 1, 1]
    return spans


@kernel
def _joined_ascii(data: Bytes, spans: Spans) -> tuple[Bytes, Bools]:
    """Join the parts, with a NUL after each. Flag and leave out nulls and what is not ASCII."""
    joined, at = np.empty((spans[:, 1] - spans[:, 0]).sum() + len(spans), np.uint8), 0
    is_odd = spans[:, 0] == NULL
    for row in range(len(spans)):
        start, size, odd = spans[row, 0], spans[row, 1] - spans[row, 0], is_odd[row]
        for offset in range(size):
            byte = joined[np.uint64(at + offset)] = byte_at(data, start + offset)
            odd |= (byte == 0) | (byte > 0x7F)
        at += 0 if odd else size
        joined[at], is_odd[row] = 0, odd
        at += 1
    return joined[:at], is_odd


@kernel
def _rows(data: Bytes, spans: Spans, size: int) -> Bytes:
    rows = np.zeros((len(spans), size), np.uint8)
    for row in range(len(spans)):
        start = spans[row, 0]
        if spans[row, 1] - start >= size:
            for offset in range(size):
                rows[row, offset] = byte_at(data, start + offset)
    return rows
