"""A short cut, much faster than Arrow, for the plain rows that large files consist of.

It gives up on any row with more than simple numbers and simple quotes, and leaves that to Arrow.
Every line ends with a line feed, and every loop here stops at one.
"""

from typing import NamedTuple

import numpy as np

from spamicity.kernels import Bools, Bytes, Float32s, Int64s, kernel, step
from spamicity.kernels.bytewise import byte_at
from spamicity.kernels.numerals import number_at
from spamicity.limits import MAX_RECORD_BYTES

NO_MARK = -1

_LINE_END, _QUOTE, _SPACE = b'\n" '


class Plan(NamedTuple):
    separator: int
    decimal_mark: int
    is_number: Bools
    """For each column."""
    text_columns: Int64s


@kernel
def read_plain_rows(text: Bytes, starts: Int64s, plan: Plan) -> tuple[Bools, Float32s, list[Bytes]]:
    """Which rows are plain; their numbers; and each text column, with a line for every row."""
    count = len(starts) - 1
    is_plain = np.zeros(count, np.bool_)
    values = np.empty((count, plan.is_number.sum()), np.float32)
    words = np.empty((len(plan.text_columns), len(text)), np.uint8)
    sizes = np.zeros(len(plan.text_columns), np.int64)
    cells = np.empty((len(plan.is_number), 2), np.int64)
    for row in range(count):
        is_short = starts[row + 1] - starts[row] <= MAX_RECORD_BYTES
        is_plain[row] = is_short and _read_row(text, starts[row], plan, values[row], cells)
        for slot, column in enumerate(plan.text_columns):
            start, stop = (cells[column, 0], cells[column, 1]) if is_plain[row] else (0, 0)
            sizes[slot] = _append_line(words[slot], sizes[slot], text[start:stop])
    return is_plain, values, [words[slot, : size - 1] for slot, size in enumerate(sizes)]


@step
def _append_line(lines: Bytes, size: int, line: Bytes) -> int:
    for at in range(len(line)):
        lines[size + at] = line[at]
    lines[size + len(line)] = _LINE_END
    return size + len(line) + 1


@step
def _read_row(text: Bytes, at: int, plan: Plan, values: Float32s, cells: Int64s) -> bool:
    """Fill in the row's numbers and where each cell starts and stops."""
    separator, mark, is_number, _ = plan
    slot, after, has_number, is_plain = 0, separator, False, True
    for column in range(len(is_number)):
        if after != separator:
            return False
        is_quoted = byte_at(text, at) == _QUOTE
        if is_quoted:
            at += 1
        cells[column, 0] = at
        if is_number[column]:
            if byte_at(text, at) == _SPACE != separator:
                at += 1
            value, at = number_at(text, at, mark)
            values[np.uint64(slot)] = value
            slot += 1
            is_plain &= not np.isinf(value)
            has_number |= not np.isnan(value)
        else:
            at = _end_of_text(text, at, _QUOTE if is_quoted else separator)
        cells[column, 1] = at
        if is_quoted:
            if byte_at(text, at) != _QUOTE:
                return False
            at += 1
        after = byte_at(text, at)
        at += 1
    while after == separator:
        after = byte_at(text, at)
        at += 1
    # A row with no number may be an empty one, to be skipped.
    return is_plain and has_number and after == _LINE_END


@step
def _end_of_text(text: Bytes, at: int, separator: int) -> int:
    byte = byte_at(text, at)
    while byte != separator and byte != _QUOTE and byte != _LINE_END:
        at += 1
        byte = byte_at(text, at)
    return at
