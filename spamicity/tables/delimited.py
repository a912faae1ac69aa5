"""Rows of separated cells, parsed on other threads while the caller works."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.kernels import Bools
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.tables.cells import BadRow, Cells, cells_of, rows_in_a_chunk, texts_in, tidy_texts
from spamicity.tables.numbers import MISSING, DecimalMark, end_to_end, numbers_in
from spamicity.tables.plain import NO_MARK, Plan, read_plain_rows
from spamicity.tables.roles import Columns, Request, choose_columns
from spamicity.tables.text import TOO_LONG, Block, decoded

_PARSING_THREADS = 2
_FEW_ROWS = 500

_is_summary = re.compile(
    r"(?:grand |sub-?)?totals?(?: result)?:?|(?:sum|average|mean|median|count|min|max):?"
    r"|summe|gesamt(?:ergebnis)?|total général|total general|totale|totaal",
    re.IGNORECASE,
).fullmatch


@dataclass(frozen=True)
class Dialect:
    names: list[str]
    first_line: int
    """Of the data."""
    separator: str
    decimal_mark: DecimalMark
    split: Callable[[str], list[str]]
    """A line's cells, the slow and sure way. It may raise ValueError or csv.Error."""
    is_row: Callable[[str], bool]
    """False for a comment or an empty row."""
    specials: str = ""
    """The characters that mean something else than they do in CSV."""
    first_rows: Sequence[list[str]] = ()

    def sample(self, place: int) -> list[str]:
        return [row[place] for row in self.first_rows if place < len(row)]

    @cached_property
    def landmarks(self) -> list[str]:
        """A few names that a header is likely to hold, and a row of data is not."""
        words = [name_key(name) for name in self.names if name[:1].isalpha()]
        return sorted(words, key=len)[-3:]


def read_delimited(blocks: Iterable[Block], dialect: Dialect, request: Request) -> Iterator[Cells]:
    columns = choose_columns(dialect.names, request, dialect.sample)
    with ThreadPoolExecutor(_PARSING_THREADS) as pool:
        ahead: deque[Future[Cells]] = deque()
        for block in blocks:
            data = block.part(max(dialect.first_line - block.first_line, 0), len(block))
            for part in data.parts(rows_in_a_chunk(len(dialect.names))):
                ahead.append(pool.submit(_read_hosts, part, dialect, columns))
                if len(ahead) > _PARSING_THREADS:
                    yield ahead.popleft().result()
        yield from (cells.result() for cells in ahead)


def _read_hosts(block: Block, dialect: Dialect, columns: Columns) -> Cells:
    """A spreadsheet's row of totals would pass for a host with extreme features."""
    cells = _read_block(block, dialect, columns)
    texts = cells.texts
    hosts = texts.get("host") or texts.get("host_id") or texts.get("id") or []
    summaries = [
        BadRow(line, f"{host!r} names a summary, not a host: delete the row")
        for line, host in zip(cells.lines, hosts, strict=False)
        if host and "." not in host and _is_summary(host)
    ]
    return cells.without(summaries)


def _read_block(block: Block, dialect: Dialect, columns: Columns) -> Cells:
    if any(special in block.data for special in dialect.specials.encode()):
        return _read_any(block, range(len(block)), dialect, columns)
    cells, is_plain = _read_plain(block, dialect, columns)
    if is_plain.all():
        return cells
    others = _read_any(block, np.flatnonzero(~is_plain).tolist(), dialect, columns)
    return _merged(cells, is_plain, others)


def _read_plain(block: Block, dialect: Dialect, columns: Columns) -> tuple[Cells, Bools]:
    """A row for each line, and which of them hold more than filler."""
    mark = dialect.decimal_mark
    plan = Plan(
        separator=ord(dialect.separator),
        decimal_mark=ord(mark) if mark and mark != dialect.separator else NO_MARK,
        is_number=np.isin(np.arange(len(dialect.names)), list(columns.features.values())),
        text_columns=np.fromiter(columns.roles.values(), np.int64),
    )
    data = np.frombuffer(block.data, np.uint8)
    is_plain, values, words = read_plain_rows(data, block.starts, plan)
    texts = {
        role: tidy_texts(decoded(column.tobytes()).split("\n"))
        for role, column in zip(columns.roles, words, strict=True)
    }
    lines = list(range(block.first_line, block.first_line + len(block)))
    return Cells(columns, lines, values, {}, texts, []), is_plain


def _merged(plain: Cells, is_plain: Bools, others: Cells) -> Cells:
    rows = [line - plain.lines[0] for line in others.lines]
    plain.values[rows] = others.values
    for role, column in plain.texts.items():
        for row, text in zip(rows, others.texts[role], strict=True):
            column[row] = text
    kept = plain.take(sorted(np.flatnonzero(is_plain).tolist() + rows))
    return replace(kept, faults=others.faults, bad=others.bad)


def _read_any(block: Block, rows: Iterable[int], dialect: Dialect, columns: Columns) -> Cells:
    """Arrow reads the rows, once each is sure to be a row of CSV with a cell for each column."""
    texts, lines, bad = [], [], []
    for row in rows:
        line, data = block.first_line + row, block.line(row)
        if len(data) > MAX_RECORD_BYTES:
            bad.append(BadRow(line, TOO_LONG))
        elif dialect.is_row(text := decoded(data)):
            try:
                if not _repeats_header(text, line, dialect):
                    texts.append(_as_csv(text, dialect))
                    lines.append(line)
            except (ValueError, csv.Error) as error:
                bad.append(BadRow(line, str(error)))
    arrays = _arrays("\n".join(["", *texts]).encode(), dialect, columns)
    features = [arrays[place] for place in columns.features.values()]
    if len(lines) < _FEW_ROWS:  # A call for each column would cost more than its cells do.
        chunks = [chunk for column in features for chunk in column.chunks]
        features = [pa.chunked_array(chunks, pa.string())]
    numbers = (numbers_in(column.combine_chunks(), dialect.decimal_mark) for column in features)
    return cells_of(end_to_end(numbers), columns, lines, texts_in(arrays, columns), bad)


def _repeats_header(text: str, line: int, dialect: Dialect) -> bool:
    """As in files joined end to end. The rows under another header would be read by position."""
    if not any(name in text.casefold() for name in dialect.landmarks):
        return False
    cells = map(name_key, dialect.split(text.lstrip("\ufeff#")))
    found, names = list(filter(None, cells)), list(filter(None, map(name_key, dialect.names)))
    if found != names and len(set(found) & set(names)) > max(len(names) / 2, 1):
        raise SpamicityError(f"line {line}: another header starts here: give each table its file")
    return found == names


def _as_csv(text: str, dialect: Dialect) -> str:
    width = len(dialect.names)
    is_special = any(special in text for special in '"' + dialect.specials)
    if not is_special and text.count(dialect.separator) == width - 1:
        return text
    cells = dialect.split(text)
    if any(dialect.names[len(cells) :]) or any(map(str.strip, cells[width:])):
        hint = "a quote is left open" if text.count('"') % 2 else "check its separators"
        raise ValueError(f"the row should have {width} cells but has {len(cells)}: {hint}")
    cells += [""] * (width - len(cells))
    return dialect.separator.join(['"' + cell.replace('"', '""') + '"' for cell in cells[:width]])


def _arrays(data: bytes, dialect: Dialect, columns: Columns) -> dict[int, pa.ChunkedArray]:
    """The requested columns by their places, as strings."""
    # To Arrow, asking for no column means all of them.
    places = [*{*columns.features.values(), *columns.roles.values()}] or [0]
    table = arrow_csv.read_csv(
        pa.py_buffer(data + b"\n"),
        arrow_csv.ReadOptions(
            column_names=[str(place) for place in range(len(dialect.names))],
            block_size=len(data) + 1,
            use_threads=False,
        ),
        arrow_csv.ParseOptions(delimiter=dialect.separator),
        arrow_csv.ConvertOptions(
            column_types={str(place): pa.string() for place in places},
            include_columns=[str(place) for place in places],
            null_values=MISSING,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return dict(zip(places, table.columns, strict=True))
