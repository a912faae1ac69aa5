"""From users' files to the labelled hosts that training needs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spamicity.columns import name_key
from spamicity.errors import SpamicityError, counted, listed
from spamicity.tables.roles import Request
from trainer.data.joining import combined, joined
from trainer.data.labelled import LabelledHosts, UnlabelledHosts
from trainer.data.table import Table, read_table


def read_labelled(
    paths: Sequence[Path],
    *,
    labels: Path | None = None,
    label_column: str | None = None,
    positive: str | None = None,
    exclude: Sequence[str] = (),
) -> LabelledHosts:
    """Combine the tables and keep the hosts that have a label. `labels` replaces their own."""
    if not paths:
        raise SpamicityError("no table was given: name at least one file")
    notices: list[str] = []
    request = Request(exclude=exclude, with_label=labels is None, label_column=label_column)
    table = combined(
        [read_table(Path(path), request, positive, notices) for path in paths], notices
    )
    if not table.names:
        raise SpamicityError(
            f"{table.source} has no numeric features: a table needs a header and columns of "
            "numbers, and a file of labels goes after --labels"
        )
    if labels is not None:
        request = replace(request, features=(), with_label=True)
        label_table = read_table(Path(labels), request, positive, notices)
        _check_has_labels(label_table, label_column)
        table = joined(table, label_table, notices)
    _check_has_labels(table, label_column)
    _check_exclusions(table, exclude)
    return _labelled_hosts(table, notices)


def _check_has_labels(table: Table, label_column: str | None) -> None:
    if "label" not in table.facts:
        missing = "class or label" if label_column is None else repr(label_column)
        raise SpamicityError(
            f"{table.source} has no column named {missing}: "
            "name the label's column with --label-column, or its file with --labels"
        )


def _check_exclusions(table: Table, exclude: Sequence[str]) -> None:
    """A misspelt name would leave in the very column that the user wants out."""
    known = set(map(name_key, table.header))
    if unknown := [name for name in exclude if name_key(name) not in known]:
        raise SpamicityError(f"{table.source} has no column {listed(unknown)} to --exclude")


def _labelled_hosts(table: Table, notices: list[str]) -> LabelledHosts:
    flags = table.facts["label"]
    rest = table.take([row for row, flag in enumerate(flags) if flag is None])
    if len(rest):
        notices.append(f"left out {counted(len(rest), 'host')}, undecided or with no label")
    table = table.take([row for row, flag in enumerate(flags) if flag is not None])
    is_spam = np.array(table.facts["label"], np.bool_)
    if is_spam.all() or not is_spam.any():
        raise SpamicityError(
            f"{table.source} has {is_spam.sum():,} spam and {(~is_spam).sum():,} normal hosts, "
            "and both classes are needed: check the labels, and --positive"
        )
    hosts, other_hosts = (
        tuple(t.facts["host"]) if "host" in t.facts else None for t in (table, rest)
    )
    terms, other_terms = (
        tuple(t.facts["terms"]) if "terms" in t.facts else None for t in (table, rest)
    )
    if hosts and (repeats := len(hosts) - len(set(hosts))):
        notices.append(f"kept {counted(repeats, 'row')} whose host an earlier row has too")
    unlabelled = UnlabelledHosts(rest.features, other_hosts, other_terms) if len(rest) else None
    return LabelledHosts(
        table.names,
        table.features,
        is_spam,
        hosts,
        table.feature_set,
        tuple(notices),
        terms,
        unlabelled=unlabelled,
    )
