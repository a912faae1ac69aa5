"""A chunk of a file, in the one form that every format is read into."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

from spamicity.kernels import Float32s
from spamicity.tables.numbers import MISSING, Fault, Numbers
from spamicity.tables.roles import Columns, Role

CHUNK_BYTES = 4_000_000
CHUNK_ROWS = 16_384

_EMPTY = frozenset(MISSING)


class BadRow(NamedTuple):
    line: int
    """Counted from 1. In Parquet, which has no lines, it is the row's number."""
    cause: str


@dataclass(frozen=True)
class Cells:
    columns: Columns
    lines: list[int]
    values: Float32s
    """(lines, columns.features). NaN where a cell is missing or at fault."""
    faults: dict[str, dict[int, Fault]]
    """By column and then by line."""
    texts: dict[Role, list[Any]]
    """Strings, and None for an empty cell. Only a JSON record's id can be anything else."""
    bad: list[BadRow]
    """Rows that could not be split into cells, or hold no host. They are not among `lines`."""

    def take(self, rows: list[int]) -> Self:
        lines = [self.lines[row] for row in rows]
        texts = {role: [column[row] for row in rows] for role, column in self.texts.items()}
        return replace(self, lines=lines, values=self.values[rows], texts=texts)

    def without(self, bad: Collection[BadRow]) -> Self:
        """With these rows moved among the bad ones."""
        if not bad:
            return self
        gone = {row.line for row in bad}
        faults = {
            name: {line: fault for line, fault in column.items() if line not in gone}
            for name, column in self.faults.items()
        }
        kept = self.take([row for row, line in enumerate(self.lines) if line not in gone])
        return replace(kept, faults=faults, bad=sorted([*self.bad, *bad]))


def rows_in_a_chunk(width: int) -> int:
    return min(CHUNK_ROWS, CHUNK_BYTES // (4 * width + 1) + 1)


def cells_of(
    numbers: Numbers,
    columns: Columns,
    lines: list[int],
    texts: dict[Role, list[Any]],
    bad: list[BadRow],
) -> Cells:
    """`numbers` holds the features' columns end to end."""
    names = list(columns.features)
    faults: dict[str, dict[int, Fault]] = {}
    for at, fault in numbers.faults.items():
        column, row = divmod(at, len(lines))
        faults.setdefault(names[column], {})[lines[row]] = fault
    values = numbers.values.reshape(len(names), len(lines)).T.copy()
    return Cells(columns, lines, values, faults, texts, bad)


def texts_in(arrays: Mapping[int, pa.Array], columns: Columns) -> dict[Role, list[Any]]:
    """`arrays` holds the columns by their places in the file."""
    return {
        role: tidy_texts(cell or "" for cell in arrays[place].cast(pa.string()).to_pylist())
        for role, place in columns.roles.items()
    }


def tidy_texts(cells: Iterable[str]) -> list[str | None]:
    return [None if cell in _EMPTY else cell for cell in map(str.strip, cells)]
