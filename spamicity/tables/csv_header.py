"""Find the separator, the header and the decimal mark in the first lines of a CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile, zip_longest

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.tables.batches import DecimalMark, EmptyFile
from spamicity.tables.delimited import Dialect
from spamicity.tables.roles import role_of
from spamicity.tables.spellings import could_be_thousands, is_label_word, is_missing, is_number
from spamicity.tables.text import Line

_SEPARATORS = "\t;,| "  # The first wins a tie.
_SAMPLE_LINES = 100
_MOST_LINES_IN_A_ROW = 1_000
_NOT_UTF8 = "this is not UTF-8 text, plain or compressed: save it as CSV in UTF-8, or as Parquet"

_Row = list[str]

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def read_header(lines: Iterable[Line]) -> Dialect:
    """Work out how a file of separated cells was saved."""
    sample = list(islice((line for line in lines if _is_row(line[1])), _SAMPLE_LINES))
    if not sample:
        raise EmptyFile("the file is empty")
    texts = [text.lstrip("# ") if text.startswith("#") else text for _, text in sample]
    if "\0" in texts[0]:
        raise SpamicityError(_NOT_UTF8)
    separator = max(_SEPARATORS, key=lambda separator: _fit(_split_all(texts, separator).values()))
    rows_at = _split_all(texts, separator)
    rows, starts = list(rows_at.values()), list(rows_at)
    place = _header_place(rows)
    if place is None:
        names, place = _without_header(rows)
        first_line = sample[starts[place]][0]
    else:
        # Weka puts single quotes around a name that has a space.
        names = [re.sub(r"^'(.+)'$", r"\1", " ".join(name.split("\n"))) for name in rows[place]]
        place += 1
        last_line, _ = sample[[*starts, len(sample)][place] - 1]
        first_line = last_line + 1
        if _lacks_a_name(names, rows[place:]):
            names = _with_row_names(names, [texts[start] for start in starts[place:]])
    if any("\N{REPLACEMENT CHARACTER}" in name for name in names):
        raise SpamicityError(_NOT_UTF8)
    columns = islice(zip_longest(names, *_of_usual_length(rows[place:]), fillvalue=""), len(names))
    numeric = [_are_numbers(column[1:]) for column in columns]
    split = partial(_split, separator=separator, width=len(names))
    mark = _decimal_mark(rows[place:], separator)
    return Dialect(names, numeric, first_line, separator, mark, split, _is_row)


def _is_row(text: str) -> bool:
    return bool(text.lstrip(_SEPARATORS + '"').strip())


def _split(texts: Sequence[str], start: int, separator: str, width: int = 0) -> tuple[_Row, int]:
    """Split the row that starts at one of the lines, and count the lines that it takes."""

    def read(lines: Iterable[str], strict: bool) -> tuple[_Row, int]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        return next(reader), reader.line_num

    first = texts[start].strip() if separator == " " else texts[start]
    lines = [first, *texts[start + 1 : start + _MOST_LINES_IN_A_ROW]] if '"' in first else []
    readings = []
    for unescape in str, _without_backslash_escapes:
        with suppress(csv.Error, StopIteration):
            cells, length = read((unescape(line) + "\n" for line in lines), strict=True)
            # Databases do not escape quotes, so two in different rows can look like one cell's.
            separators = {line.count(separator) for line in lines[:length]}
            if length == 1 or width < 4 or separators != {width - 1}:
                readings.append((cells, length))
        if readings and '\\"' not in "".join(lines[: readings[0][1]]):
            break
    if not readings:
        return read([first], strict=False)
    return min(readings, key=lambda reading: (len(reading[0]) != width, reading[1]))


def _without_backslash_escapes(text: str) -> str:
    r"""Turn Spark's and MySQL's \" into the usual doubled quote."""
    return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", text)


def _split_all(texts: Sequence[str], separator: str) -> dict[int, _Row]:
    """Give each row by the place of its first line."""
    rows, start = {}, 0
    while start < len(texts):
        try:
            cells, length = _split(texts, start, separator)
        except csv.Error:  # A cell is over the limit.
            cells, length = [], 1
        rows[start] = [cell.strip() for cell in cells]
        start += length
    return rows


def _are_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(bool(is_number(cell)) for cell in filled) > len(filled)


def _of_usual_length(rows: list[_Row]) -> list[_Row]:
    counts = Counter(map(len, rows))
    # In a short file, the lines of a title can outnumber the rows.
    usual = max(counts, key=lambda n: (min(n, counts[n]) > 1, counts[n], n), default=0)
    return [row for row in rows if len(row) == usual]


def _fit(split: Iterable[_Row]) -> int:
    """Rate a separator. The right one gives rows of one length, with numbers and labels."""
    rows = _of_usual_length(list(split))
    values = sum(bool(is_number(cell)) or is_label_word(cell) for row in rows for cell in row)
    weight = 4 if any(map(_names_host_or_label, rows[:1])) else 1
    return weight * (values + sum(len(row) > 1 for row in rows))


def _header_place(rows: list[_Row]) -> int | None:
    """Find the row above the data that comes nearest to naming each column once."""
    width = sum(map(any, zip(*_of_usual_length(rows), strict=True)))

    def filled(row: _Row) -> float:
        return sum(map(bool, row)) / max(width, 1)

    def merit(place: int) -> float:
        names = {name_key(cell) for cell in rows[place] if cell}
        return 1.5 * any(map(role_of, names)) - abs(len(names) - width)

    above_data = takewhile(lambda row: not (_is_data(row) and filled(row) > 2 / 3), rows)
    places = [at for at, row in enumerate(above_data) if not _is_data(row) and filled(row) > 0.5]
    return max(places, key=merit, default=None)


def _lacks_a_name(names: _Row, rows: list[_Row]) -> bool:
    """Tell whether every row has one cell more than the header, which would shift the names."""
    is_longer = len(rows) > 1 and all(len(row) == len(names) + 1 for row in rows)
    return is_longer and any(row[-1] for row in rows)


def _with_row_names(names: _Row, texts: list[str]) -> _Row:
    """Add a column for the quoted row numbers that R's write.table leaves unnamed."""
    if not all(re.match(r'"\d+"', text) for text in texts):
        raise SpamicityError(
            f"the header has {len(names)} names but the rows have {len(names) + 1} cells: "
            "name every column, row names too, and quote cells that hold the separator"
        )
    return ["", *names]


def _names_host_or_label(row: _Row) -> bool:
    return len(row) > 1 and any(
        role_of(cell) in ("host", "label") and not is_label_word(cell) for cell in row
    )


def _is_data(row: _Row) -> bool:
    is_host_and_label = sum(map(bool, row)) == 2 and "." in row[0]
    return (is_host_and_label or any(map(is_number, row))) and not _names_host_or_label(row)


def _without_header(rows: list[_Row]) -> tuple[_Row, int]:
    """Name the columns of WEBSPAM's files of labels and hosts, and find their first row."""
    first = next(filter(_is_data, _of_usual_length(rows)), [])
    match [cell for cell in first if cell]:
        case [key, name] if is_number(key) and "." in name and not is_number(name):
            names = ["host"]
        case [key, _]:
            names = ["label"]
        case [key, label, _, _] if label.isalpha() and is_label_word(label):
            names = ["label", "", ""]
        case [key, judgments, _, _] if ":" in judgments:
            names = ["", "", "label"]
        case _:
            raise SpamicityError("found no header: put a row of column names above the data")
    start = next(
        at for at, row in enumerate(rows) if row is first or (row[1:] and is_label_word(row[1]))
    )
    return ["hostid" if is_number(key) else "host", *names], start


def _decimal_mark(rows: list[_Row], separator: str) -> DecimalMark:
    """Find the decimal mark. A cell such as 0,25 shows it, and one such as 1,250 does not."""
    telling = "".join(
        cell for row in rows for cell in row if is_number(cell) and not could_be_thousands(cell)
    )
    points, commas = telling.count("."), telling.count(",")
    if commas > points:
        return ","
    return "." if points or separator in ", " else None
