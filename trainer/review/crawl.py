"""Read the part of a table that a review keeps in memory.

The table is read twice: first its names, to find their labels, and then the chosen rows. The sample
of unlabelled hosts is the one that `train` takes, so the answers fall where its threshold is set.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.hosts import canonical_host, registered_domain
from spamicity.kernels import Float32s
from spamicity.records.texts import EVIDENCE_FIELDS, TERMS
from spamicity.tables import Request, Rows, read_rows
from spamicity.tables.batches import Notice
from spamicity.tables.parts import files_in
from trainer.coverage import MOST_UNLABELLED
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource
from trainer.data.labels import Label, Labelling
from trainer.data.table import read_table

MOST_LABELLED = 10_000
"""Of each class, a review learns from this many labelled hosts at most."""
_LONGEST_EVIDENCE_BYTES = 2_000


@dataclass(frozen=True, eq=False)
class Host:
    """One row of the table. Its texts come from a page, and may be hostile."""

    name: str
    feature_names: tuple[str, ...]
    features: Float32s
    terms: bytes = b""
    title: str = ""
    snippet: str = ""
    addresses: str = ""

    @classmethod
    def of(cls, rows: Rows, row: int) -> Self:
        """Copy one row, so that its batch can be freed."""
        terms = rows.texts[TERMS][row] if TERMS in rows.texts else b""
        evidence = {
            field: rows.texts[field][row][:_LONGEST_EVIDENCE_BYTES].decode(errors="replace")
            for field in EVIDENCE_FIELDS
            if field in rows.texts
        }
        name = canonical_host(rows.hosts[row])
        return cls(name, rows.names, rows.features[row].copy(), terms, **evidence)

    @cached_property
    def domain(self) -> str:
        return registered_domain(self.name)


@dataclass(frozen=True)
class TableFile:
    """A table that can be read again and again."""

    path: Path
    request: Request

    def batches(self, notice: Notice = lambda _: None) -> Iterator[Rows]:
        """Stream the rows. A bad row is an error, as it is in training."""
        for rows in read_rows(self.path, self.request, notice):
            for line, cause in rows.bad:
                raise SpamicityError(f"{rows.path}: line {line}: {cause}")
            yield rows


@dataclass(frozen=True, eq=False)
class Crawl:
    """What a review knows of a table."""

    table: TableFile
    size: int
    """The number of hosts in the whole table."""
    hosts: list[Host]
    """The labelled hosts and a random sample of the others, in a fixed random order."""
    labels: dict[str, Label]
    """The label of each host of the whole table that has one."""
    undecided: set[str]
    """The sampled hosts that a label file calls undecided."""


def read_crawl(
    table: TableFile,
    labelling: Labelling,
    notice: Notice,
    observe: Callable[[Rows], None] | None = None,
) -> Crawl:
    """Label the table's hosts and keep a sample of them. `observe` sees every batch of rows."""
    if table.path.is_fifo():
        raise SpamicityError(f"review reads the table twice, so save {table.path} to a file first")
    names, labels = _names_and_labels(table, labelling, notice)
    distinct = list(dict.fromkeys(names))
    chosen = _choose(distinct, labels)
    if len(chosen) < len(distinct):
        notice(f"reading {len(distinct):,} hosts, to learn from a sample of {len(chosen):,}")
    wanted, hosts, done = set(chosen), {}, 0
    for rows in table.batches(notice):
        if observe:
            observe(rows)
        for row, name in enumerate(names[done : done + len(rows.hosts)]):
            if name in wanted:
                hosts[name] = Host.of(rows, row)
        done += len(rows.hosts)
    if done != len(names) or any(name != host.name for name, host in hosts.items()):
        raise SpamicityError(f"{table.path} changed while it was read: try again")
    if not any(host.feature_names for host in hosts.values()):
        raise SpamicityError(
            f"{table.path} has no hosts with numeric features: give the table that "
            "`spamicity extract` wrote, and put a file of labels after --labels"
        )
    kept = [hosts[name] for name in chosen]
    return Crawl(table, len(distinct), kept, labels, _undecided(chosen, labelling))


def _names_and_labels(
    table: TableFile, labelling: Labelling, notice: Notice
) -> tuple[list[str], dict[str, Label]]:
    notices: list[str] = []
    request = replace(table.request, features=(), texts=(), needs_label=True)
    files = files_in(table.path)
    facts = read_table(str(table.path), files, request, labelling.positive, []).facts
    if "host" not in facts:
        raise SpamicityError(
            f"{table.path} has no column named host: name the hosts' column with --host-column"
        )
    pairs = zip(facts["host"], labelling.labels_of(facts, notices), strict=True)
    for message in notices:
        notice(message)
    return facts["host"], {name: label for name, label in pairs if label}


def _choose(names: Sequence[str], labels: dict[str, Label]) -> list[str]:
    """Take hosts in the order of their hashes while there is room. Answers always have room."""
    count = len(names)
    named = LabelledHosts((), np.empty((count, 0), np.float32), np.zeros(count, bool), tuple(names))
    room = {None: MOST_UNLABELLED, True: MOST_LABELLED, False: MOST_LABELLED}
    answers = sum(label.source == LabelSource.FILE for label in labels.values())
    chosen = []
    for row in np.argsort(splits.host_keys(named)):
        label = labels.get(names[row])
        kind = label.is_spam if label else None
        room[kind] -= 1
        is_answer = label and label.source == LabelSource.FILE and answers <= MOST_LABELLED
        if room[kind] >= 0 or is_answer:
            chosen.append(names[row])
    return chosen


def _undecided(names: list[str], labelling: Labelling) -> set[str]:
    """Find the hosts whose label the files would remove, if every host had one."""
    files_only = replace(labelling, spam_lists=(), normal_lists=())
    try:
        labels = files_only.labels_of({"host": names, "label": [False] * len(names)}, [])
    except SpamicityError:  # A file that goes by id cannot be matched to these names.
        return set()
    return {name for name, label in zip(names, labels, strict=True) if label is None}
