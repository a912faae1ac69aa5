"""Write host records as JSON Lines, CSV or Parquet."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from spamicity.errors import SpamicityError
from spamicity.pages import FEATURE_SET, NAMES, HostRecord
from spamicity.records.json_record import encode_record
from spamicity.records.texts import TEXT_FIELDS

Writer = Callable[[BinaryIO, Iterable[HostRecord]], None]

_COLUMNS = ("host", "feature_set", *NAMES, *TEXT_FIELDS)
_ROWS_A_GROUP = 2048  # With their terms, these take about 16 MB.
_LINES_A_WRITE = 16
_FORMULA_STARTS = ("=", "+", "-", "@")


def json_of(record: HostRecord) -> bytes:
    return encode_record(record.host, NAMES, record.features, None, FEATURE_SET, record.texts)


def write_json_lines(file: BinaryIO, records: Iterable[HostRecord]) -> None:
    for group in _groups(records, _LINES_A_WRITE):
        file.write(b"\n".join([*map(json_of, group), b""]))


def write_csv(file: BinaryIO, records: Iterable[HostRecord]) -> None:
    """Write CSV in which no cell is a formula. The csv module takes longer than reading a page."""
    file.write(",".join(_COLUMNS).encode() + b"\n")
    for host, features, texts in records:
        # A spreadsheet would run -a.example, and 007 or total would not pass for a name.
        host_cell = f"http://{host}" if host.startswith("-") or "." not in host else host
        numbers = orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY).strip(b"[]").decode()
        text_cells = (_text_cell(texts.get(field, "")) for field in TEXT_FIELDS)
        file.write(",".join([host_cell, FEATURE_SET, numbers, *text_cells]).encode() + b"\n")


def _text_cell(text: str) -> str:
    """Quote a text, with an apostrophe before one that a spreadsheet would run.

    Terms start with a field's name, so they never change.
    """
    guard = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    escaped = text.replace('"', '""')
    return f'"{guard}{escaped}"'


def write_parquet(file: BinaryIO, records: Iterable[HostRecord]) -> None:
    import pyarrow as pa  # It is slow to load, and only this format needs it.
    from pyarrow import parquet

    schema = pa.schema([(name, "float32" if name in NAMES else "string") for name in _COLUMNS])
    with parquet.ParquetWriter(file, schema, use_dictionary=["feature_set"]) as writer:
        for group in _groups(records, _ROWS_A_GROUP):
            hosts, features, texts = zip(*group, strict=True)
            columns = [hosts, [FEATURE_SET] * len(hosts), *np.stack(features, axis=1)]
            columns += [[text.get(field, "") for text in texts] for field in TEXT_FIELDS]
            writer.write_table(pa.table(columns, schema=schema))


def _groups(records: Iterable[HostRecord], size: int) -> Iterator[list[HostRecord]]:
    rest = iter(records)
    return iter(lambda: list(islice(rest, size)), [])


_WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".jsonl": write_json_lines,
    ".parquet": write_parquet,
}


def writer_for(path: Path) -> Writer:
    """Choose the format by the ending of a file's name."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        endings = " or ".join(_WRITERS)
        raise SpamicityError(f"cannot tell the format of {path}: end it in {endings}")
    return writer
