"""Read JSON Lines: the service's own records, one to a line.

Arrow reads a block whose records all have the shape of its first few. Any other block is read
record by record, with the service's code for envelopes and faults.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from spamicity.columns import name_key
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.records.envelopes import UNREADABLE, unwrap
from spamicity.records.json_record import DELETION, checked_host, checked_id, field_named
from spamicity.records.texts import TEXT_FIELDS
from spamicity.tables.batches import BadRow, Batch
from spamicity.tables.roles import check_feature_count, role_of
from spamicity.tables.text import TOO_LONG, Block
from spamicity.verdicts import Unscorable

_Object = dict[str, Any]

_RECORDS_FOR_A_SCHEMA = 8
_decode = msgspec.json.Decoder(float_hook=float).decode


class RecordLines(NamedTuple):
    """Some JSON records, byte for byte as the file has them."""

    lines: list[int]
    records: list[bytes]


def record_lines(block: Block) -> RecordLines:
    """Give the lines that are not blank."""
    numbered = enumerate(block.data.split(b"\n"), block.first_line)
    records = {line: data for line, data in numbered if data and not data.isspace()}
    return RecordLines(list(records), list(records.values()))


def batch_of_records(chunk: RecordLines) -> Batch:
    """Turn records into columns."""
    try:
        return _read_alike(chunk)
    except (ValueError, *UNREADABLE):
        return _read_one_by_one(chunk)


def _read_alike(chunk: RecordLines) -> Batch:
    """Read the records with Arrow. Raises ValueError where it might misread them."""
    if not all(data[:1] == b"{" and len(data) <= MAX_RECORD_BYTES for data in chunk.records):
        raise ValueError("a line is not a plain record")
    data = b"\n".join(chunk.records)
    schema = pa.schema(_fields(map(_decode, chunk.records[:_RECORDS_FOR_A_SCHEMA])))
    table = arrow_json.read_json(
        pa.py_buffer(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )
    table.validate(full=True)
    if any(pa.types.is_struct(column.type) and column.null_count for column in table.columns):
        raise ValueError("only some of the records have their features nested")
    batch = Batch.of(table.column_names, [c.combine_chunks() for c in table.columns], chunk.lines)
    floats = pa.chunked_array([a for a in batch.arrays if a.type == pa.float64()], pa.float64())
    if len(table) != len(chunk.lines) or pc.all(pc.is_finite(floats)).as_py() is False:
        raise ValueError("Arrow takes NaN, and several records on a line, which are not JSON Lines")
    ids = [table[name].to_pylist() for name in table.column_names if field_named(name) == "id"]
    return replace(batch, ids=ids[0] if ids else None)


def _fields(objects: Iterable[_Object], is_nested: bool = False) -> list[pa.Field]:
    """Give the Arrow type of each member of these objects."""
    examples: dict[str, list[Any]] = {}
    for members in objects:
        for name, value in members.items():
            examples.setdefault(name, []).append(value)
    _check_spellings(tuple(examples))
    fields = []
    for name, values in examples.items():
        kinds = set(map(type, values)) - {NoneType}
        if kinds == {dict} and field_named(name) == "features" and not is_nested:
            kind = pa.struct(_fields(filter(None, values), is_nested=True))
        elif kinds == {str} or field_named(name) == "host" or (role_of(name) and not kinds):
            kind = pa.string()
        elif kinds == {bool} and role_of(name) != "id":
            kind = pa.bool_()
        else:  # Arrow refuses the values that are not numbers.
            kind = pa.int64() if role_of(name) in ("id", "host_id") else pa.float64()
        fields.append(pa.field(name, kind))
    return fields


def _read_one_by_one(chunk: RecordLines) -> Batch:
    lines, records, bad = [], [], []
    for line, data in zip(*chunk, strict=True):
        try:
            records.append(_members(data))
            lines.append(line)
        except Unscorable as error:
            bad.append(BadRow(line, error.reject.detail))
        except (ValueError, *UNREADABLE) as error:
            bad.append(BadRow(line, str(error)))
    columns = {}
    if any("features" in record for record in records):
        features = _columns([_take_features(record) for record in records])
        nested = pa.StructArray.from_arrays(list(features.values()), list(features))
        columns = {"features": nested}
    columns |= _columns(records)
    ids = [next((r[name] for name in r if field_named(name) == "id"), None) for r in records]
    return replace(Batch.of(list(columns), list(columns.values()), lines), bad=bad, ids=ids)


def _members(data: bytes) -> _Object:
    """Decode one record, bare or in an envelope. Raises Unscorable or ValueError."""
    if len(data) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LONG)
    fields, is_deleted = unwrap(data)
    if is_deleted:
        raise ValueError(DELETION.detail)
    members: _Object = {}
    for name, raw in fields.items():
        value, field = _decode(bytes(raw).decode(errors="replace")), field_named(name)
        if field == "id":
            checked_id(value)
        elif field == "host" and not isinstance(value, str | None):
            checked_host(value)
        elif field == "features" and isinstance(value, dict):
            _check_spellings(tuple(value))
            name = field
        elif field in TEXT_FIELDS and isinstance(value, list | dict):
            continue  # The service ignores it too.
        elif name == "features":
            raise ValueError('"features" is not an object of names and values')
        members[name] = value
    _check_spellings(tuple(members))
    return members


def _take_features(record: _Object) -> _Object:
    """Remove a record's features from it, whether they are nested or stand beside its host."""
    if "features" in record:
        return dict(record.pop("features"))
    names = [
        name
        for name, value in record.items()
        if not role_of(name) or (role_of(name) in TEXT_FIELDS and not isinstance(value, str))
    ]
    return {name: record.pop(name) for name in names}


@lru_cache(maxsize=64)
def _check_spellings(names: tuple[str, ...]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if first.setdefault(name_key(name), name) != name:
            raise ValueError(f"{first[name_key(name)]!r} and {name!r} name the same field")


def _columns(objects: list[_Object]) -> Mapping[str, pa.Array]:
    """Give a column for each name, under the first of its spellings."""
    spellings: dict[str, list[str]] = {}
    for name in {name: None for members in objects for name in members}:
        spellings.setdefault(name_key(name), []).append(name)
    check_feature_count(sum(not role_of(key) for key in spellings))
    columns = {}
    for first, *others in spellings.values():
        cells = [members.get(first) for members in objects]
        for name in others:
            cells = [members.get(name, cell) for members, cell in zip(objects, cells, strict=True)]
        if set(map(type, cells)) <= {float, NoneType}:
            columns[first] = pa.array(cells, pa.float64())
        else:
            columns[first] = pa.array([c if c is None else str(c) for c in cells], pa.string())
    return columns
