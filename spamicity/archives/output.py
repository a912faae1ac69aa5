"""Host rows as JSON Lines, CSV or Parquet."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from spamicity.archives.features import NAMES, HostRow
from spamicity.errors import SpamicityError
from spamicity.records.json_record import encode_record

Writer = Callable[[BinaryIO, Iterable[HostRow], str], None]
"""Takes the file, the rows and their feature set."""

_COLUMNS = ("host", "feature_set", *NAMES)
_ROWS_A_GROUP = 16_384


def write_json_lines(file: BinaryIO, rows: Iterable[HostRow], feature_set: str) -> None:
    for host, features in rows:
        file.write(encode_record(host, NAMES, features, feature_set=feature_set) + b"\n")


def write_csv(file: BinaryIO, rows: Iterable[HostRow], feature_set: str) -> None:
    """No cell needs quotes, since a canonical host has no comma, quote or space."""
    file.write(",".join(_COLUMNS).encode() + b"\n")
    for host, features in rows:
        # A spreadsheet would run -a.example, and 007 or total would not pass for a name.
        cell = f"http://{host}" if host.startswith("-") or "." not in host else host
        numbers = orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY).strip(b"[]")
        file.write(f"{cell},{feature_set},".encode() + numbers + b"\n")


def write_parquet(file: BinaryIO, rows: Iterable[HostRow], feature_set: str) -> None:
    import pyarrow as pa  # Slow to import, and only this format needs it.
    from pyarrow import parquet

    schema = pa.schema([(name, "float32" if name in NAMES else "string") for name in _COLUMNS])
    rows = iter(rows)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _ROWS_A_GROUP)):
            hosts, features = zip(*group, strict=True)
            columns = [hosts, [feature_set] * len(hosts), *np.stack(features, axis=1)]
            writer.write_table(pa.table(columns, schema=schema))


_WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".jsonl": write_json_lines,
    ".parquet": write_parquet,
}


def writer_for(path: Path) -> Writer:
    if writer := _WRITERS.get(path.suffix.lower()):
        return writer
    raise SpamicityError(f"cannot tell the format of {path}: end it in {' or '.join(_WRITERS)}")
