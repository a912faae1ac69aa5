"""A whole file in memory, for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from spamicity.columns import name_key, select
from spamicity.errors import SpamicityError, listed
from spamicity.hosts import BadHost, canonical_host
from spamicity.kernels import Float32s
from spamicity.tables.formats import naming, read_cells
from spamicity.tables.labels import spam_flags
from spamicity.tables.roles import Request, Role, check_feature_count
from spamicity.tables.rows import RowReader, plain_id

Fact = Literal["host", "host id", "label", "terms"]

_NAMES_OF_ROW_NUMBERS = [("X",), ("_c0",)]
"""What R and Spark call a first column with no name on reading it. A feature may be too."""


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: tuple[str, ...]
    """Every column's name, whether it was read or not."""
    names: tuple[str, ...]
    features: Float32s
    facts: dict[Fact, list[Any]]
    """Canonical names, ids, and whether each host is spam. None is not known."""
    feature_set: str | None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Sequence[int]) -> Self:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self  # Saves a copy of the features.
        facts = {fact: [values[row] for row in rows] for fact, values in self.facts.items()}
        return replace(self, features=self.features[np.array(rows, np.int64)], facts=facts)


class Stack:
    """Features that grow in place, as joining the parts at the end would take twice the memory."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self.features: Float32s = np.empty((0, 0), np.float32)

    def add_columns(self, names: Sequence[str]) -> None:
        known = set(map(name_key, self.names))
        if new := {name_key(name): name for name in names if name_key(name) not in known}:
            check_feature_count(len(known) + len(new))
            wider = (*self.names, *new.values())
            self.names, self.features = wider, select(self.features, self.names, wider)

    def add_rows(self, names: Sequence[str], values: Float32s) -> None:
        count = len(self.features)
        self.features.resize((count + len(values), len(self.names)), refcheck=False)
        self.features[count:] = select(values, names, self.names)


def read_table(path: Path, request: Request, positive: str | None, notices: list[str]) -> Table:
    """Any bad row is an error: a model should not come from part of a file unnoticed."""
    reader, stack = RowReader(finds_text=True), Stack()
    header: dict[str, None] = {}
    lines: list[int] = []
    texts: dict[Role, list[Any]] = {}
    with naming(path):
        for cells in read_cells(path, request):
            names, features, at_fault = reader.features(cells)
            if bad := min([*cells.bad, *at_fault.values()], default=None):
                remedy = "" if bad in cells.bad else " (correct the cell, or --exclude the column)"
                raise SpamicityError(f"line {bad.line}: {bad.cause}{remedy}")
            stack.add_columns(reader.columns("numeric"))
            stack.add_rows(names, features)
            header |= dict.fromkeys(cells.columns.names)
            for role in texts.keys() | cells.texts.keys():  # Records need not all have a label.
                texts[role] = texts.get(role) or [None] * len(lines)
                texts[role] += cells.texts.get(role) or [None] * len(cells.lines)
            lines += cells.lines
        feature_set = only_feature_set(texts.get("feature_set", []))
        facts = _facts(texts, lines, positive, notices)
    for kind in "text", "empty":
        if left_out := reader.columns(kind):
            notices.append(f"{path}: left out {kind} columns: {listed(left_out)}")
    names, features = stack.names, stack.features
    if names[:1] in _NAMES_OF_ROW_NUMBERS and _counts_up(features[:, 0]):
        notices.append(f"{path}: left out {names[0]!r}, which holds row numbers")
        names, features = names[1:], features[:, 1:].copy()
    return Table(str(path), tuple(header), names, features, facts, feature_set)


def only_feature_set(feature_sets: Sequence[str | None]) -> str | None:
    if len(distinct := set(feature_sets)) > 1:
        raise SpamicityError(
            f"the rows have different feature sets ({listed(sorted(map(str, distinct)))}): "
            "extract them all with one release"
        )
    return distinct.pop() if distinct else None


def _counts_up(column: Float32s) -> bool:
    return bool((np.diff(column) >= 1).all() and (column % 1 == 0).all())


def _facts(
    texts: dict[Role, list[Any]], lines: list[int], positive: str | None, notices: list[str]
) -> dict[Fact, list[Any]]:
    facts: dict[Fact, list[Any]] = {}
    if "host" in texts:
        facts["host"] = list(map(_canonical, texts["host"], lines))
    if any(ids := list(map(plain_id, texts.get("host_id") or texts.get("id", [])))):
        facts["host id"] = ids
    if "terms" in texts:
        facts["terms"] = [(terms or "").encode() for terms in texts.pop("terms")]
    if "label" in texts:
        facts["label"], about_labels = spam_flags(texts["label"], lines, positive)
        notices += about_labels
    return facts


def _canonical(host: str | None, line: int) -> str:
    try:
        return canonical_host(host or "")
    except BadHost as error:
        raise SpamicityError(f"line {line}: {error}: correct it or remove the row") from None
