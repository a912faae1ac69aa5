"""JSON Lines: the service's own records, one to a line."""

from contextlib import suppress
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spamicity.columns import name_key
from spamicity.records.json_record import UNREADABLE, Record, feature_value, parse_record
from spamicity.tables.cells import BadRow, Cells, cells_of
from spamicity.tables.numbers import Fault, Numbers, end_to_end
from spamicity.tables.roles import Request, Role, choose_columns, role_of
from spamicity.tables.text import Block
from spamicity.verdicts import Reject

_Row = dict[str, object]

_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class RecordLines(NamedTuple):
    """A chunk of JSON records, byte for byte as the file has them."""

    lines: list[int]
    records: list[bytes]


def record_lines(block: Block) -> RecordLines:
    numbered = enumerate(block.data.split(b"\n"), block.first_line)
    records = {line: data for line, data in numbered if data and not data.isspace()}
    return RecordLines(list(records), list(records.values()))


def cells_of_records(chunk: RecordLines, request: Request) -> Cells:
    lines, records, rows, bad = [], [], [], []
    spellings: _Row = {}
    for line, data in zip(*chunk, strict=True):
        if isinstance(record := parse_record(data), Reject):
            bad.append(BadRow(line, record.detail))
            continue
        lines.append(line)
        records.append(record)
        rows.append(row := _fields(record, data, request))
        spellings |= row

    names = _unify_spellings(list(spellings), rows)
    columns = choose_columns(names, request)

    def column(place: int) -> list[object]:
        return list(map(dict.get, rows, repeat(names[place])))

    numbers = (_numbers(column(place)) for place in columns.features.values())
    texts: dict[Role, list[Any]] = {
        role: list(map(_text, column(place))) for role, place in columns.roles.items()
    }
    texts["host"] = [record.host for record in records]
    texts["id"] = [record.id for record in records]
    texts["feature_set"] = [record.feature_set for record in records]
    return cells_of(end_to_end(numbers), columns, lines, texts, bad)


def _fields(record: Record, data: bytes, request: Request) -> _Row:
    """The features, and for training the label or host id that may stand beside them."""
    if b'"features"' not in data:
        return record.features
    label = name_key(request.label_column or "")
    return record.features | {
        name: _json_value(raw)
        for name, raw in _top_level(data).items()
        if role_of(name) in ("label", "host_id", "terms") or name_key(name) == label
    }


def _json_value(raw: msgspec.Raw) -> object:
    try:
        return msgspec.json.decode(raw)
    except UNREADABLE:
        return bytes(raw)


def _unify_spellings(names: list[str], rows: list[_Row]) -> list[str]:
    """Records may spell one name in several ways. Each value moves to the first spelling."""
    first_spelling: dict[str, str] = {}
    for name in names:
        first_spelling.setdefault(name_key(name), name)
    if others := set(names) - set(first_spelling.values()):
        for row in rows:
            for name in [name for name in row if name in others]:
                first = first_spelling[name_key(name)]
                twice = Fault(f"the record also has it as {name!r}", is_word=False)
                row[first] = twice if first in row else row[name]
    return list(first_spelling.values())


def _numbers(cells: list[object]) -> Numbers:
    if set(map(type, cells)) <= {float, int, NoneType}:
        with suppress(OverflowError, FloatingPointError), np.errstate(over="raise"):
            return Numbers(np.array(cells, np.float64).astype(np.float32), {})
    values, faults = [np.nan] * len(cells), {}
    for row, raw in enumerate(cells):
        try:
            values[row] = feature_value(raw)
        except ValueError as error:
            is_word = type(raw) not in (int, float)
            faults[row] = raw if isinstance(raw, Fault) else Fault(str(error), is_word)
    return Numbers(np.array(values, np.float32), faults)


def _text(raw: object) -> str | None:
    return None if raw is None else str(raw).strip() or None
