"""Go from users' files to the labelled hosts that training needs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spamicity.columns import name_key
from spamicity.errors import SpamicityError, counted, listed
from spamicity.records.texts import TERMS
from spamicity.tables.batches import EmptyFile
from spamicity.tables.parts import Paths, tables_in
from spamicity.tables.roles import Request
from trainer.data.joining import combined
from trainer.data.labelled import LabelledHosts, UnlabelledHosts
from trainer.data.labels import Label, Labelling
from trainer.data.table import Table, read_table


def read_labelled(
    paths: Paths,
    *,
    labels: Paths | None = None,
    spam_lists: Sequence[Path] = (),
    normal_lists: Sequence[Path] = (),
    label_column: str | None = None,
    positive: str | None = None,
    host_column: str | None = None,
    exclude: Sequence[str] = (),
) -> LabelledHosts:
    """Combine the tables, and label their hosts from their own column, label files and lists."""
    if not paths:
        raise SpamicityError("no table was given: name at least one file")
    labelling = Labelling(
        labels or (), spam_lists, normal_lists, label_column, positive, host_column
    )
    request = Request(
        texts=[TERMS],
        exclude=exclude,
        host_column=host_column,
        label_column=label_column,
        needs_label=not labelling.has_files,
    )
    notices: list[str] = []
    table = combined(_read_tables(paths, request, positive, notices), notices)
    _check_columns(table, request)
    return _labelled_hosts(table, labelling.labels_of(table.facts, notices), notices)


def _read_tables(
    paths: Paths, request: Request, positive: str | None, notices: list[str]
) -> list[Table]:
    tables, failures = [], []
    for source, files in tables_in(paths).items():
        try:
            tables.append(read_table(source, files, request, positive, notices))
        except EmptyFile as error:
            failures.append(error)
    if not tables:
        raise failures[0]
    notices += map(str, failures)
    return tables


def _check_columns(table: Table, request: Request) -> None:
    if not table.names:
        raise SpamicityError(
            f"{table.source} has no numeric features: a table needs a header and columns of "
            "numbers, and a file of labels goes after --labels"
        )
    if request.needs_label and "label" not in table.facts:
        missing = "class or label" if request.label_column is None else repr(request.label_column)
        raise SpamicityError(
            f"{table.source} has no column named {missing}: name the label's column with "
            "--label-column, or give labels with --labels, --spam-list or --normal-list"
        )
    # A misspelt name would leave in the very column that the user wants out.
    known = set(map(name_key, table.header))
    unknown = [name for name in request.exclude if name_key(name) not in known]
    if unknown:
        raise SpamicityError(f"{table.source} has no column {listed(unknown)} to --exclude")


def _labelled_hosts(table: Table, labels: list[Label | None], notices: list[str]) -> LabelledHosts:
    known = [label for label in labels if label]
    is_spam = np.array([label.is_spam for label in known], np.bool_)
    # Unlabelled hosts can stand in for normal ones, but nothing can stand in for spam.
    if is_spam.sum() in (0, len(table)):
        causes = "".join(f"; {notice}" for notice in notices[-2:] if not known)
        raise SpamicityError(
            f"{table.source} has {is_spam.sum():,} spam and {(~is_spam).sum():,} normal hosts, "
            f"and both classes are needed: check the labels, and --positive{causes}"
        )
    labelled = _hosts_of(table.take([row for row, label in enumerate(labels) if label]))
    rest = _hosts_of(table.take([row for row, label in enumerate(labels) if not label]))
    repeats = len(labelled.hosts or ()) - len(set(labelled.hosts or ()))
    if repeats:
        notices.append(f"kept {counted(repeats, 'row')} whose host an earlier row has too")
    return LabelledHosts(
        names=table.names,
        features=labelled.features,
        is_spam=is_spam,
        hosts=labelled.hosts,
        feature_set=table.feature_set,
        notices=tuple(notices),
        terms=labelled.terms,
        sources=np.array([label.source for label in known], np.int8),
        corrected=np.array([label.is_corrected for label in known], np.bool_),
        unlabelled=rest if len(rest) else None,
    )


def _hosts_of(table: Table) -> UnlabelledHosts:
    hosts, terms = table.facts.get("host"), table.facts.get("terms")
    return UnlabelledHosts(
        table.features,
        None if hosts is None else tuple(hosts),
        None if terms is None else tuple(text or b"" for text in terms),
    )
