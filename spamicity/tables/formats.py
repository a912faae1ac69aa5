"""Tell a file's format from how it starts. It is opened once, so a pipe works too."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, dropwhile
from pathlib import Path

import pyarrow as pa

from spamicity.errors import SpamicityError
from spamicity.tables import arff, csv_header
from spamicity.tables.batches import BATCH_ROWS, Batch, EmptyFile, Notice
from spamicity.tables.delimited import read_delimited
from spamicity.tables.json_lines import RecordLines, batch_of_records, record_lines
from spamicity.tables.roles import Request
from spamicity.tables.text import TOO_LONG, Block, read_blocks

_PARQUET_MAGIC = b"PAR1"
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

Chunk = Batch | RecordLines


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except SpamicityError as error:
        raise type(error)(f"{path}: {error}") from None
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise SpamicityError(f"{path} cannot be read: {error.strerror}") from None
        cause = " ".join(str(error).split())
        raise SpamicityError(f"{path} is damaged or cut short: {cause}") from None


def read_chunks(
    files: Sequence[Path], request: Request, notice: Notice
) -> Iterator[tuple[Path, Chunk]]:
    """Yield the files' rows, with JSON records undecoded. Raises EmptyFile if there are none."""
    failure, has_rows = None, False
    for path in files:
        try:
            with naming(path), path.open("rb") as file:
                notice_once = cache(lambda message, path=path: notice(f"{path}: {message}"))
                for chunk in _chunks(file, path, request, notice_once):
                    if chunk.lines or (isinstance(chunk, Batch) and chunk.bad):
                        has_rows = True
                        yield path, chunk
                raise EmptyFile("the file has a header but no rows")
        except EmptyFile as error:
            failure = failure or error
    if failure and not has_rows:
        raise failure


def as_batch(path: Path, chunk: Chunk) -> Batch:
    """Decode the chunk if it holds JSON records."""
    with naming(path):
        return chunk if isinstance(chunk, Batch) else batch_of_records(chunk)


def _chunks(
    file: io.BufferedReader, path: Path, request: Request, notice: Notice
) -> Iterator[Chunk]:
    if file.peek().startswith(_PARQUET_MAGIC):
        from spamicity.tables.parquet import read_parquet  # Slow to import.

        return read_parquet(file, request)

    blocks: Iterator[Block] = dropwhile(lambda block: not any(block.lines()), read_blocks(file))
    head = next(blocks, None)
    if head is None:
        raise EmptyFile("the file is empty")
    blocks = chain([head], blocks)
    number, first = next(head.lines())
    start = first.strip()
    if start in ("[", "{") or start.startswith("[{"):
        raise SpamicityError("this is a JSON document: write one record a line (JSON Lines)")
    if start.startswith("{") or _JSON_SUFFIXES & set(map(str.casefold, path.suffixes)):
        return (record_lines(part) for block in blocks for part in block.parts(BATCH_ROWS))
    if number in head.too_long:
        raise SpamicityError(f"line {number}: {TOO_LONG}")
    if arff.is_arff(head.lines()):
        return read_delimited(blocks, arff.read_header(head.lines(), notice), request)
    return read_delimited(blocks, csv_header.read_header(head.lines()), request)
