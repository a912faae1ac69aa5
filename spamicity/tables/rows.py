"""A file as a stream of rows of features."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from spamicity.columns import select
from spamicity.errors import listed
from spamicity.kernels import Float32s
from spamicity.limits import MAX_ID_CHARACTERS
from spamicity.tables.cells import BadRow, Cells
from spamicity.tables.formats import naming, read_cells
from spamicity.tables.roles import Request
from spamicity.verdicts import RecordId

Kind = Literal["numeric", "text", "empty"]
Notice = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Rows:
    """Neighbouring rows with one feature set. `names` can change from one chunk to the next."""

    names: tuple[str, ...]
    features: Float32s
    """(rows, names). NaN is a missing value."""
    hosts: list[str]
    """As written: the host's name, else its id, else the row's number."""
    ids: list[RecordId] | None
    lines: list[int]
    feature_set: str | None
    bad: list[BadRow]
    """The rows that could not be read, in order. They are in none of the fields above."""


def read_rows(
    path: Path, wanted: Sequence[str] | None = None, notice: Notice = lambda _: None
) -> Iterator[Rows]:
    """Stream the wanted columns that the file has, or else every column that can be a feature."""
    reader = RowReader(finds_text=wanted is None)
    with naming(path):
        for index, cells in enumerate(read_cells(Path(path), Request(wanted))):
            if index == 0 and not cells.texts.keys() & {"host", "host_id"}:
                notice(f"{path}: no column is named host, so row numbers stand in for the hosts")
            yield from reader.rows(cells)
    if text_columns := reader.columns("text"):
        notice(f"{path}: left out text columns: {listed(text_columns)}")


class RowReader:
    """Carries from chunk to chunk the count of rows, and which columns hold text."""

    def __init__(self, *, finds_text: bool) -> None:
        self._finds_text = finds_text
        self._kinds: dict[str, Kind] = {}
        self._rows_read = 0

    def columns(self, kind: Kind) -> tuple[str, ...]:
        return tuple(name for name in self._kinds if self._kinds[name] == kind)

    def features(self, cells: Cells) -> tuple[tuple[str, ...], Float32s, dict[int, BadRow]]:
        """Names, values, and by line the first cell at fault."""
        given = tuple(cells.columns.features)
        if self._finds_text:
            self._find_text(cells)
        names = tuple(name for name in given if self._kinds.get(name) != "text")
        at_fault = {
            line: BadRow(line, f"column {name!r}: {fault.cause}")
            for name in reversed(names)
            for line, fault in cells.faults.get(name, {}).items()
        }
        values = cells.values if names == given else select(cells.values, given, names)
        return names, values, at_fault

    def rows(self, cells: Cells) -> Iterator[Rows]:
        names, features, at_fault = self.features(cells)
        named = replace(cells, values=features, texts=cells.texts | {"host": self._hosts(cells)})
        good = named.without((at_fault | _long_ids(cells)).values())
        features, lines, bad = good.values, good.lines, list(good.bad)
        hosts, ids = good.texts["host"], good.texts.get("id")
        feature_sets = good.texts.get("feature_set") or [None] * len(lines)

        runs = [(feature_set, len(list(run))) for feature_set, run in groupby(feature_sets)]
        start = 0
        for feature_set, length in runs or [(None, 0)]:
            run = slice(start, start := start + length)
            cut = len(bad) if start == len(lines) else bisect(bad, (lines[start],))
            yield Rows(
                names,
                features[run],
                hosts[run],
                ids and ids[run],
                lines[run],
                feature_set,
                bad[:cut],
            )
            del bad[:cut]

    def _find_text(self, cells: Cells) -> None:
        """A column is text if most of the first cells that hold anything are words."""
        counts = (~np.isnan(cells.values)).sum(axis=0).tolist()
        for name, numbers in zip(cells.columns.features, counts, strict=True):
            faults = cells.faults.get(name, {}).values()
            if self._kinds.setdefault(name, "empty") == "empty" and (numbers or faults):
                words = sum(fault.is_word for fault in faults)
                self._kinds[name] = "text" if 2 * words > numbers + len(faults) else "numeric"

    def _hosts(self, cells: Cells) -> list[str]:
        first = self._rows_read + 1
        self._rows_read += len(cells.lines) + len(cells.bad)
        if "host" in cells.texts:
            return [host or "" for host in cells.texts["host"]]
        if "host_id" in cells.texts:
            return [plain_id(host_id) or "" for host_id in cells.texts["host_id"]]
        bad_above = np.searchsorted([row.line for row in cells.bad], cells.lines)
        return list(map(str, (first + np.arange(len(cells.lines)) + bad_above).tolist()))


def _long_ids(cells: Cells) -> dict[int, BadRow]:
    """The service would refuse these, so no other command accepts them."""
    return {
        line: BadRow(line, f"the id has more than {MAX_ID_CHARACTERS:,} characters")
        for line, id in zip(cells.lines, cells.texts.get("id", ()), strict=False)
        if isinstance(id, str) and len(id) > MAX_ID_CHARACTERS
    }


def plain_id(written: object) -> str | None:
    """An id that was saved as a float: pandas writes 12 as 12.0, and R writes 100000 as 1e+05."""
    if written is None:
        return None
    if power := re.fullmatch(r"([1-9])e\+(\d\d)", str(written)):
        return power[1] + "0" * int(power[2])
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(written))
