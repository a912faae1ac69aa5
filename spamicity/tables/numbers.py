"""Cells as features. Every number is rounded to float64 and then to float32, as in a record."""

import math
import re
import reprlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spamicity.kernels import Float32s, Float64s

DecimalMark = Literal[".", ","] | None
"""None where a file has not shown which it uses."""

MISSING = ("", "?", "NA", "N/A", "#N/A", "NaN", "NULL", r"\N")
_MISSING = {spelling.casefold() for spelling in MISSING}


def _number_pattern(marks: str) -> str:
    return rf"[-+]?(?:[0-9]+(?:[{marks}][0-9]*)?|[{marks}][0-9]+)(?:[eE][-+]?[0-9]+)?"


is_number = re.compile(_number_pattern(".,")).fullmatch
could_be_thousands = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_is_constant = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE | re.ASCII).fullmatch
# As a spreadsheet shows it: 1,234.5 or 12%. Not 10.200.100.100, which is an address.
_is_formatted = re.compile(
    r"(?!(?:\d+\.){3}\d+$)[-+\u2212]?(?:\d{1,3}(?:[.,'\u2019\s]\d{3})+|\d+)(?:[.,]\d+)?\s?%?"
).fullmatch


class Fault(NamedTuple):
    cause: str
    is_word: bool
    """False for a number that is badly written or too large."""


class Numbers(NamedTuple):
    values: Float32s
    """NaN where the cell is missing or at fault."""
    faults: dict[int, Fault]


def end_to_end(columns: Iterable[Numbers]) -> Numbers:
    values = [np.empty(0, np.float32)]
    faults: dict[int, Fault] = {}
    for place, column in enumerate(columns):
        values.append(column.values)
        faults |= {place * len(column.values) + row: fault for row, fault in column.faults.items()}
    return Numbers(np.concatenate(values), faults)


def numbers_in(column: pa.Array, mark: DecimalMark = ".") -> Numbers:
    """Read a column of numbers or of strings."""
    faults: dict[int, Fault] = {}
    exact = _parsed(column, mark, faults) if column.type == pa.string() else _floats(column)
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    for row in np.isinf(values).nonzero()[0].tolist():
        faults[row] = Fault(f"{exact[row]} is beyond the range of float32", is_word=False)
        values[row] = np.nan
    return Numbers(values, faults)


def _floats(column: pa.Array) -> Float64s:
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    # Unlike to_numpy, this does not spend a third of a second importing pandas.
    return np.asarray(pa.record_batch([column], ["value"]).to_tensor(null_to_nan=True)).ravel()


def _parsed(cells: pa.Array, mark: DecimalMark, faults: dict[int, Fault]) -> Float64s:
    """Arrow converts the plain cells, and only the odd ones are looked at one by one."""
    if mark == ".":
        try:
            return _floats(cells)
        except pa.ArrowInvalid:
            pass
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    pattern = _number_pattern(mark) if mark else "[0-9]+"
    is_plain = np.asarray(pc.match_substring_regex(cells, f"^{pattern}$"))
    values = np.full(len(cells), np.nan)
    values[is_plain] = _floats(pc.replace_substring(cells.filter(is_plain), ",", "."))
    odd_rows = np.flatnonzero(~is_plain & (np.asarray(pc.binary_length(cells)) > 0))
    for row, cell in zip(odd_rows.tolist(), cells.take(odd_rows).to_pylist(), strict=True):
        if isinstance(value := _odd_number(cell, mark), Fault):
            faults[row] = value
        else:
            values[row] = value
    return values


def _odd_number(cell: str, mark: DecimalMark) -> float | Fault:
    if cell.casefold() in _MISSING:
        return math.nan
    if _is_constant(cell):
        return float(cell)
    shown = reprlib.repr(cell)
    if could_be_thousands(cell):
        cause = f"{shown} could mark thousands or decimals: save it as a plain number"
    elif is_number(cell):
        if mark is None:
            return float(cell.replace(",", "."))
        cause = f"{shown} does not use the file's decimal mark, {mark!r}"
    elif _is_formatted(cell):
        cause = f"{shown} is formatted for display: save it as a plain number"
    else:
        return Fault(f"{shown} is not a number", is_word=True)
    return Fault(cause, is_word=False)
