"""Apply the rules about tables to batches of any format, and give rows of hosts."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spamicity.columns import name_key
from spamicity.errors import listed
from spamicity.kernels import Float32s
from spamicity.limits import MAX_ID_CHARACTERS
from spamicity.tables.batches import BadRow, Batch, Notice, map_ahead
from spamicity.tables.formats import as_batch, naming, read_chunks
from spamicity.tables.numbers import features_in
from spamicity.tables.parts import Paths, files_in, partition_of, tables_in
from spamicity.tables.roles import LABELS, SAMPLE_CELLS, ColumnChooser, Request, unreversed
from spamicity.tables.spellings import is_missing, is_summary, plain_integer
from spamicity.verdicts import RecordId


@dataclass(frozen=True, eq=False)
class Rows:
    """Neighbouring rows with one feature set. The columns can change from one to the next."""

    path: Path
    lines: list[int]
    names: tuple[str, ...]
    features: Float32s
    """(rows, names). NaN is a missing value."""
    hosts: list[str]
    """The hosts' names as written. If `has_names` is false, their ids or the rows' numbers."""
    has_names: bool
    host_ids: list[str | None] | None
    ids: list[RecordId] | None
    feature_set: str | None
    texts: dict[str, list[bytes]]
    """The requested text fields that the table has, in UTF-8. An empty cell is b""."""
    labels: dict[str, list[str | None]]
    """The cells of each column that could be the label."""
    bad: list[BadRow]
    """The rows that could not be read, in order. They are in none of the fields above."""


def read_rows(
    paths: Paths, request: Request | None = None, notice: Notice = lambda _: None
) -> Iterator[Rows]:
    """Stream the rows of files or folders, and then name the columns that were left out."""
    reader = RowReader(request or Request())
    yield from reader.read(files_in(paths), notice)
    for message in reader.notices(" + ".join(tables_in(paths))):
        notice(message)


class RowReader:
    """Turns batches into rows, and remembers from one to the next what each column is for."""

    def __init__(self, request: Request) -> None:
        self.header: dict[str, None] = {}
        """The name of every column so far, whether it was read or not."""
        self._request = request
        self._chooser = ColumnChooser(request)
        self.left_out = self._chooser.left_out
        self._rows_read = 0

    def read(self, files: Sequence[Path], notice: Notice) -> Iterator[Rows]:
        """Yield the rows of these files. Raises EmptyFile if none has any."""
        chunks = read_chunks(files, self._request, notice)
        for path, batch in map_ahead(lambda item: (item[0], as_batch(*item)), chunks):
            yield from self.rows(path, batch)

    def notices(self, source: str, label: str | None = None) -> list[str]:
        """Name the columns that gave no feature, but for the one that serves as the label."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            if name_key(name) != label:
                by_reason.setdefault(reason, []).append(name)
        return [
            f"{source}: left out {reason}: {listed(names)}" for reason, names in by_reason.items()
        ]

    def rows(self, path: Path, batch: Batch) -> Iterator[Rows]:
        """Yield the batch's rows, cut where the feature set changes."""
        batch = batch.with_partition(partition_of(path))
        self.header |= dict.fromkeys(batch.names)
        with naming(path):
            columns = self._chooser.choose(batch.names, partial(_sample, batch), batch.aside)
        self.left_out |= dict.fromkeys(columns.labels, LABELS)
        arrays = {name: batch.arrays[place] for name, place in columns.features.items()}
        features, faults = features_in(arrays, len(batch.lines), batch.decimal_mark)
        labels = {name: _words(batch, [place]) for name, place in columns.labels.items()}
        texts = {
            role: _texts(batch.arrays[places[0]])
            for role, places in columns.roles.items()
            if role in self._request.texts
        }
        names, host_ids, ids, feature_sets = (
            _words(batch, columns.roles[role]) if role in columns.roles else None
            for role in ("host", "host_id", "id", "feature_set")
        )
        sets = feature_sets or [None] * len(batch.lines)
        summaries = map(summary_fault, names or host_ids or ids or [], sets)
        faults |= {row: fault for row, fault in enumerate(summaries) if fault}
        faults |= _long_ids(ids or [])
        host_ids = host_ids and [host_id and plain_integer(host_id) for host_id in host_ids]
        hosts = [host or "" for host in names or host_ids or self._row_numbers(batch)]
        self._rows_read += len(batch.lines) + len(batch.bad)

        for run, bad in _runs(batch, faults, sets):
            yield Rows(
                path=path,
                lines=_take(batch.lines, run),
                names=tuple(arrays),
                features=features if len(run) == len(features) else features[run],
                hosts=_take(hosts, run),
                has_names=names is not None,
                host_ids=host_ids and _take(host_ids, run),
                ids=None if ids is None else _take(batch.ids or ids, run),
                feature_set=sets[run[0]] if run else None,
                texts={role: _take(cells, run) for role, cells in texts.items()},
                labels={name: _take(cells, run) for name, cells in labels.items()},
                bad=bad,
            )

    def _row_numbers(self, batch: Batch) -> list[str | None]:
        """Number the rows through all the files, counting the bad ones too."""
        numbered = enumerate(batch.lines, self._rows_read + 1)
        return [str(number + bisect(batch.bad, (line,))) for number, line in numbered]


def summary_fault(key: str | None, feature_set: str | None) -> str | None:
    """Recognise a spreadsheet's row of totals, which would pass for an extreme host.

    A row with a feature set was extracted from a real host, whatever its name.
    """
    if key and not feature_set and "." not in key and is_summary(key):
        return f"{key!r} names a summary, not a host: delete the row"
    return None


def _runs(
    batch: Batch, faults: dict[int, str], feature_sets: Sequence[str | None]
) -> Iterator[tuple[list[int], list[BadRow]]]:
    """Yield each run of good rows with one feature set, and the bad rows before the next run."""
    bad = sorted([*batch.bad, *(BadRow(batch.lines[row], faults[row]) for row in faults)])
    good = [row for row in range(len(batch.lines)) if row not in faults]
    runs = [list(run) for _, run in groupby(good, feature_sets.__getitem__)] or [[]]
    cuts = [0, *(bisect(bad, (batch.lines[run[0]],)) for run in runs[1:]), len(bad)]
    for run, (start, stop) in zip(runs, pairwise(cuts), strict=True):
        yield run, bad[start:stop]


def _long_ids(ids: list[str | None]) -> dict[int, str]:
    cause = f"the id has more than {MAX_ID_CHARACTERS:,} characters"
    return {row: cause for row, id in enumerate(ids) if len(id or "") > MAX_ID_CHARACTERS}


def _sample(batch: Batch, place: int) -> list[str]:
    """Give a column's first filled cells, as text."""
    cells = batch.arrays[place].drop_null()
    if cells.type == pa.string() and _are_missing(cells[:SAMPLE_CELLS]):
        cells = pc.unique(cells)  # This brings any filled cells near the front.
    written = (str(cell).strip() for cell in cells[:SAMPLE_CELLS].to_pylist())
    return [cell for cell in written if not is_missing(cell)]


def _are_missing(cells: pa.Array) -> bool:
    return all(is_missing(cell.strip()) for cell in cells.to_pylist())


def _words(batch: Batch, places: list[int]) -> list[str | None]:
    """Give each row's first filled cell among these columns, without the spaces around it."""
    words: list[str | None] = [None] * len(batch.lines)
    for place in places:
        cells = [(cell or "").strip() for cell in batch.arrays[place].cast(pa.string()).to_pylist()]
        pairs = zip(words, unreversed(batch.names[place], cells), strict=True)
        words = [word or (None if is_missing(cell) else cell) for word, cell in pairs]
    return words


def _texts(array: pa.Array) -> list[bytes]:
    return [text or b"" for text in array.cast(pa.string()).view(pa.binary()).to_pylist()]


def _take(items: Sequence[Any], rows: list[int]) -> list[Any]:
    return list(items) if len(rows) == len(items) else [items[row] for row in rows]
