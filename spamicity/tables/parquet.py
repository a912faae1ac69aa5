"""Read Parquet, a batch of the needed columns at a time."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from spamicity.records.json_record import field_named
from spamicity.tables.batches import BATCH_BYTES, Batch, rows_in_a_batch
from spamicity.tables.roles import Request

_BUFFER_BYTES = 65_536  # For each column. With no buffer, Arrow reads whole row groups.
_MOST_ROWS = 4096  # Repeated texts take far more room in memory than the file's sizes tell.


def read_parquet(file: io.BufferedReader, request: Request) -> Iterator[Batch]:
    """Yield the file's rows. The columns of a saved pandas index have no name."""
    parquet = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    stored, metadata = parquet.schema_arrow.names, parquet.metadata
    index = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    names = ["" if name in index and not request.role_of(name) else name for name in stored]
    needed = {
        stored[place]: None
        for place, name in enumerate(names)
        if request.needs(name) or field_named(name) == "features"
    }
    size = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    fitting = 4 * BATCH_BYTES * metadata.num_rows // max(size, 1) + 1
    done = 0
    for rows in parquet.iter_batches(
        min(rows_in_a_batch(metadata.num_columns), fitting, _MOST_ROWS), columns=list(needed)
    ):
        rows.validate(full=True)  # Arrow trusts a file's strings to be UTF-8.
        read = dict(zip(rows.schema.names, rows.columns, strict=True))
        unread = pa.nulls(len(rows), pa.string())
        arrays = [read.get(name, unread) for name in stored]
        yield Batch.of(names, arrays, range(done + 1, done + len(rows) + 1))
        done += len(rows)
