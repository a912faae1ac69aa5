"""Read rows of separated cells with Arrow.

A block in which each line is one plain row goes to Arrow as it is. Any other block is first
tidied row by row, so that a fault is reported with its line and spoils no other row.
"""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.records.numbers import MISSING_WORDS
from spamicity.tables.batches import BadRow, Batch, DecimalMark, map_ahead, rows_in_a_batch
from spamicity.tables.roles import Request
from spamicity.tables.text import TOO_LONG, Block

_NULLS = [form(word) for word in MISSING_WORDS for form in (str, str.lower, str.title)]
_NO_MARK = "\x01"  # Where the file has not shown its decimal mark, Arrow must accept neither.


@dataclass(frozen=True)
class Dialect:
    """What a file's header tells about its rows."""

    names: list[str]
    numeric: list[bool]
    """Whether each column is likely to hold only numbers."""
    first_line: int
    separator: str
    decimal_mark: DecimalMark
    split: Callable[[Sequence[str], int], tuple[list[str], int]]
    """Gives the cells of the row that starts at one of the lines, and how many lines it takes."""
    is_row: Callable[[str], bool]
    """Is false for a comment or an empty row."""
    specials: str = ""
    """The characters that mean something else than they do in CSV."""

    @cached_property
    def landmarks(self) -> list[str]:
        """Give a few names that a header is likely to hold, and a row of data is not."""
        return sorted((name_key(name) for name in self.names if name[:1].isalpha()), key=len)[-3:]


def read_delimited(blocks: Iterable[Block], dialect: Dialect, request: Request) -> Iterator[Batch]:
    """Yield the rows below the header."""
    parser = _Parser(dialect, request)
    size = rows_in_a_batch(len(dialect.names))
    parts = (part for block in blocks for part in block.parts(size, dialect.first_line))
    parsed = map_ahead(lambda part: (part, parser.read_plain(part)), parts)
    end = (Block(0, b""), None)
    next_line = dialect.first_line
    for (block, batch), (following, _) in pairwise(chain(parsed, [end])):
        if batch is None or next_line > block.first_line:  # A quoted cell may have run into it.
            batch, next_line = parser.read_untidy(block, following, next_line)
        yield batch


class _Parser:
    """Reads the needed columns of one file. It may be shared between threads."""

    def __init__(self, dialect: Dialect, request: Request) -> None:
        self._dialect = dialect
        self._keys = [str(place) for place in range(len(dialect.names))]
        self._types = {
            key: pa.float64() if is_numeric and not request.role_of(name) else pa.string()
            for key, name, is_numeric in zip(
                self._keys, dialect.names, dialect.numeric, strict=True
            )
            if request.needs(name)
        }

    def read_plain(self, block: Block) -> Batch | None:
        """Read a block in which each line is one good row, or give None."""
        if len(block.too_long) or self._has_unusual_marks(block):
            return None
        try:
            table = self._table(block.data, self._types)
        except pa.ArrowInvalid:
            return None
        numbers = [column for column in table.columns if column.type == pa.float64()]
        # A row with no number may be an empty row or a second header.
        if not numbers or len(table) != len(block) or _has_a_row_of_nulls(numbers):
            return None
        if b'"' in block.data and any(map(_has_a_quote_after_spaces, table.columns)):
            return None
        return self._batch(table, range(block.first_line, block.first_line + len(block)), [])

    def read_untidy(self, block: Block, following: Block, line: int) -> tuple[Batch, int]:
        """Read the rows that start in the block at `line` or later. Give the next line too."""
        texts = (block.data + following.data).decode(errors="replace").split("\n")[:-1]
        too_long = set(block.too_long.tolist())
        rows, lines, bad = [], [], []
        line = max(line, block.first_line)
        while line < block.first_line + len(block):
            text, length = texts[line - block.first_line], 1
            try:
                if line in too_long:
                    raise ValueError(TOO_LONG)
                if self._dialect.is_row(text) and not self._is_header(text, line):
                    if not self._is_plain(text):
                        cells, length = self._dialect.split(texts, line - block.first_line)
                        text = self._joined(cells, text)
                    rows.append(text)
                    lines.append(line)
            except (ValueError, csv.Error) as error:
                bad.append(BadRow(line, str(error)))
            line += length
        data = "\n".join(["", *rows, ""]).encode()
        try:
            table = self._table(data, self._types)
        except pa.ArrowInvalid:  # The rules about numbers will say which cell is at fault.
            table = self._table(data, dict.fromkeys(self._types, pa.string()))
        return self._batch(table, lines, bad), line

    def _has_unusual_marks(self, block: Block) -> bool:
        """Look for what Arrow would misread: an escaped quote, or one left open at the end."""
        if any(special in block.data for special in self._dialect.specials.encode()):
            return True
        is_left_open = block.data.count(b'"', block.starts[-2]) % 2 == 1
        return is_left_open or (b"\\" in block.data and b'\\"' in block.data)

    def _is_plain(self, text: str) -> bool:
        is_special = any(special in text for special in '"' + self._dialect.specials)
        return not is_special and text.count(self._dialect.separator) == len(self._keys) - 1

    def _is_header(self, text: str, line: int) -> bool:
        """Find the header again, as in files joined end to end, and refuse a different one."""
        folded = text.casefold()
        if not any(name in folded for name in self._dialect.landmarks):
            return False
        cells, _ = self._dialect.split([text.lstrip("\ufeff#")], 0)
        found = [name_key(cell) for cell in cells if cell.strip()]
        names = [name_key(name) for name in self._dialect.names if name]
        if found != names and len(set(found) & set(names)) > max(len(names) / 2, 1):
            raise SpamicityError(
                f"line {line}: another header starts here: give each table its file"
            )
        return found == names

    def _joined(self, cells: list[str], text: str) -> str:
        """Write the cells as a row of CSV that has one for each column."""
        width = len(self._keys)
        if any(self._dialect.names[len(cells) :]) or any(map(str.strip, cells[width:])):
            hint = "a quote is left open" if text.count('"') % 2 else "check its separators"
            raise ValueError(f"the row should have {width} cells but has {len(cells)}: {hint}")
        escaped = [cell.replace('"', '""') for cell in (cells + [""] * width)[:width]]
        return '"' + f'"{self._dialect.separator}"'.join(escaped) + '"'

    def _table(self, data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
        return arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=self._keys
            ),
            arrow_csv.ParseOptions(delimiter=self._dialect.separator),
            arrow_csv.ConvertOptions(
                column_types=types or {"0": pa.string()},
                include_columns=list(types) or ["0"],  # To Arrow, no column means all of them.
                null_values=_NULLS,
                decimal_point=self._dialect.decimal_mark or _NO_MARK,
            ),
        )

    def _batch(self, table: pa.Table, lines: Sequence[int], bad: list[BadRow]) -> Batch:
        unread = pa.nulls(len(lines), pa.string())
        columns = dict(zip(table.column_names, table.columns, strict=True))
        arrays = [_one_array(columns[key]) if key in self._types else unread for key in self._keys]
        return Batch(self._dialect.names, arrays, lines, bad, self._dialect.decimal_mark)


def _has_a_row_of_nulls(columns: list[pa.ChunkedArray]) -> bool:
    if not all(column.null_count for column in columns):
        return False
    return bool(pc.any(reduce(pc.and_, map(pc.is_null, columns))).as_py())


def _has_a_quote_after_spaces(column: pa.ChunkedArray) -> bool:
    """Find a cell such as the second in `1, "a"`, whose quotes Arrow takes for text."""
    if column.type != pa.string():
        return False
    return bool(pc.any(pc.match_substring_regex(column, '^ +"')).as_py())


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
