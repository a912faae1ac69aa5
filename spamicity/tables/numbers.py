"""Turn columns into features. Each number is rounded to float64 and then to float32."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spamicity.kernels import Float32s, Float64s
from spamicity.records.numbers import feature_value, number_pattern, shown
from spamicity.tables.batches import DecimalMark
from spamicity.tables.spellings import could_be_thousands, is_formatted, is_number


def features_in(
    columns: Mapping[str, pa.Array], count: int, mark: DecimalMark
) -> tuple[Float32s, dict[int, str]]:
    """Give the (count, columns) matrix, and for each row that has a fault the first one."""
    if not (columns and count):
        return np.empty((count, len(columns)), np.float32), {}
    strings = {name: array for name, array in columns.items() if array.type == pa.string()}
    blank = pa.nulls(count, pa.float64())
    exact = _matrix([blank if name in strings else array for name, array in columns.items()])
    faults: dict[tuple[int, int], str] = {}
    for place, name in enumerate(columns):
        if name in strings:
            exact[:, place], causes = _parsed(strings[name], mark)
            faults |= {(row, place): cause for row, cause in causes.items()}
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    if np.isinf(values).any():
        for row, place in np.argwhere(np.isinf(values)).tolist():
            faults[row, place] = f"{exact[row, place]} is beyond the range of float32"
    names = list(columns)
    last_to_first = sorted(faults.items(), reverse=True)
    return values, {row: f"column {names[at]!r}: {cause}" for (row, at), cause in last_to_first}


def _matrix(arrays: list[pa.Array]) -> Float64s:
    double = pa.float64()
    floats = [array if array.type == double else array.cast(double, safe=False) for array in arrays]
    # Unlike to_numpy, this does not spend a third of a second importing pandas.
    tensor = pa.record_batch(floats, [""] * len(floats)).to_tensor(null_to_nan=True)
    return np.asarray(np.require(tensor, requirements="W"))


def _parsed(cells: pa.Array, mark: DecimalMark) -> tuple[Float64s, dict[int, str]]:
    """Let Arrow convert the plain cells, and look at the others one by one."""
    if mark == ".":
        try:
            return _matrix([cells]).ravel(), {}
        except pa.ArrowInvalid:
            pass
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    pattern = number_pattern(mark) if mark else "[0-9]+"
    is_plain = np.asarray(pc.match_substring_regex(cells, f"^{pattern}$"))
    values, causes = np.full(len(cells), np.nan), {}
    values[is_plain] = pc.replace_substring(cells.filter(is_plain), ",", ".").cast(pa.float64())
    others = np.flatnonzero(~is_plain & (np.asarray(pc.binary_length(cells)) > 0))
    for row, cell in zip(others.tolist(), cells.take(others).to_pylist(), strict=True):
        value = _value_or_fault(cell, mark)
        if isinstance(value, str):
            causes[row] = value
        else:
            values[row] = value
    return values, causes


@lru_cache(maxsize=256)
def _value_or_fault(cell: str, mark: DecimalMark) -> float | str:
    if could_be_thousands(cell):
        return f"{shown(cell)} could mark thousands or decimals: save it as a plain number"
    if is_number(cell):
        other_mark = f"{shown(cell)} does not use the file's decimal mark, {mark!r}"
        return other_mark if mark else float(cell.replace(",", "."))
    if is_formatted(cell):
        return f"{shown(cell)} is formatted for display: save it as a plain number"
    try:
        return feature_value(cell)
    except ValueError:
        return f"{shown(cell)} is not a number"
