"""Read a whole table into memory, for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from spamicity.columns import name_key, select
from spamicity.errors import SpamicityError, listed
from spamicity.hosts import BadHost, canonical_host
from spamicity.kernels import Float32s
from spamicity.records.texts import TERMS
from spamicity.tables.formats import naming
from spamicity.tables.roles import EMPTY, Request, check_feature_count
from spamicity.tables.rows import RowReader, Rows
from spamicity.tables.spellings import plain_integer
from trainer.data.label_words import NotALabel, has_a_label, spam_flags

Fact = Literal["host", "host id", "terms", "label", "has label"]


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: tuple[str, ...]
    """Every column's name, whether it was read or not."""
    names: tuple[str, ...]
    features: Float32s
    facts: dict[Fact, list[Any]]
    """For each row: its canonical host, id and terms, whether it is spam, and whether its label's
    cell is filled. None is not known."""
    feature_set: str | None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Sequence[int]) -> Self:
        """Select these rows. The terms are shared, not copied."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self  # Saves a copy of the features.
        facts = {fact: [values[row] for row in rows] for fact, values in self.facts.items()}
        return replace(self, features=self.features[np.array(rows, np.int64)], facts=facts)


class Stack:
    """Collects features in place, as joining the parts at the end would take twice the memory."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self.features: Float32s = np.empty((0, 0), np.float32)

    def add_columns(self, names: Sequence[str]) -> None:
        known = set(map(name_key, self.names))
        new = {name_key(name): name for name in names if name_key(name) not in known}
        if new:
            check_feature_count(len(known) + len(new))
            wider = (*self.names, *new.values())
            self.names, self.features = wider, select(self.features, self.names, wider)

    def add_rows(self, names: Sequence[str], values: Float32s) -> None:
        count = len(self.features)
        self.features.resize((count + len(values), len(self.names)), refcheck=False)
        self.features[count:] = select(values, names, self.names)


def read_table(
    source: str, files: Sequence[Path], request: Request, positive: str | None, notices: list[str]
) -> Table:
    """Read the files of one table. Any bad row is an error, so that none is lost unnoticed."""
    reader, stack = RowReader(request), Stack()
    facts: dict[Fact, list[Any]] = {}
    labels: dict[str, list[Any]] = {}
    places: list[tuple[Path, int]] = []
    feature_sets = []
    for rows in reader.read(files, notices.append):
        with naming(rows.path):
            stack.add_columns(rows.names)
            _append(facts, _facts_of(rows), len(places), len(rows.lines))
        stack.add_rows(rows.names, rows.features)
        cells = {name_key(name): column for name, column in rows.labels.items()}
        _append(labels, cells, len(places), len(rows.lines))
        places += [(rows.path, line) for line in rows.lines]
        feature_sets.append(rows.feature_set)

    label = _label_column(source, labels, request, positive)
    if label is not None:
        facts["label"] = _flags(labels[label], places, positive, notices)
        facts["has label"] = [cell is not None for cell in labels[label]]
    for fact in ("host id", "terms"):
        if fact in facts and not any(facts[fact]):
            del facts[fact]
    if None in facts.get("host", ()):
        path, line = places[facts["host"].index(None)]
        raise SpamicityError(f"{path}: line {line}: the row names no host: correct or remove it")
    names, features = _without_empty_columns(stack)
    for name in sorted(set(stack.names) - set(names)):
        reader.left_out.setdefault(name, EMPTY)
    if not request.is_label_file:
        notices += reader.notices(source, label)
    with naming(source):
        feature_set = only_feature_set(feature_sets)
    return Table(source, tuple(reader.header), names, features, facts, feature_set)


def only_feature_set(feature_sets: Sequence[str | None]) -> str | None:
    """Give the feature set that all rows share. Raises SpamicityError if they differ."""
    distinct = set(feature_sets)
    if len(distinct) > 1:
        raise SpamicityError(
            f"the rows have different feature sets ({listed(sorted(map(str, distinct)))}): "
            "extract them all with one release"
        )
    return distinct.pop() if distinct else None


def _facts_of(rows: Rows) -> dict[Fact, list[Any]]:
    if rows.bad:
        line, cause = rows.bad[0]
        is_cell = cause.startswith("column ")
        remedy = " (correct the cell, or --exclude the column)" if is_cell else ""
        raise SpamicityError(f"line {line}: {cause}{remedy}")
    facts: dict[Fact, list[Any]] = {}
    if rows.has_names:
        facts["host"] = list(map(_canonical, rows.hosts, rows.lines))
    if rows.host_ids or rows.ids:
        ids = [None if id is None else plain_integer(str(id)) for id in rows.ids or ()]
        facts["host id"] = rows.host_ids or ids
    if TERMS in rows.texts:
        facts["terms"] = rows.texts[TERMS]
    return facts


def _append(
    columns: dict[Any, list[Any]], new: dict[Any, list[Any]], done: int, count: int
) -> None:
    """Add rows to columns, with None where a column is lacking. Records need not all be alike."""
    for name in {**columns, **new}:
        if name not in columns:
            columns[name] = [None] * done
        columns[name] += new.get(name, [None] * count)


def _label_column(
    source: str, columns: dict[str, list[str | None]], request: Request, positive: str | None
) -> str | None:
    """Choose among the columns that could be the label."""
    keys = list(columns)
    if request.label_column is not None:
        named = [key for key in keys if request.is_label_column(key)]
        if named or not request.is_label_file:
            return next(iter(named), None)
    if not request.needs_label:  # Other files give labels, so `class` may mean something else.
        keys = [key for key in keys if has_a_label(columns[key], positive)]
    if len(keys) > 1:
        choices = " and ".join(map(repr, keys))
        raise SpamicityError(
            f"{source}: {choices} could each be the label: choose with --label-column"
        )
    return next(iter(keys), None)


def _flags(
    cells: list[str | None],
    places: list[tuple[Path, int]],
    positive: str | None,
    notices: list[str],
) -> list[bool | None]:
    try:
        return spam_flags(cells, positive, notices)
    except NotALabel as error:
        path, line = places[cells.index(error.cell)]
        raise NotALabel(f"{path}: line {line}: {error}", error.cell) from None


def _without_empty_columns(stack: Stack) -> tuple[tuple[str, ...], Float32s]:
    is_filled = ~np.isnan(np.fmax.reduce(stack.features, axis=0))
    if is_filled.all():
        return stack.names, stack.features
    return tuple(compress(stack.names, is_filled)), stack.features.compress(is_filled, axis=1)


def _canonical(host: str, line: int) -> str:
    try:
        return canonical_host(host)
    except BadHost as error:
        raise SpamicityError(f"line {line}: {error}: correct it or remove the row") from None
