"""Record which hosts a model was made from, and recognise them in a later table.

The artifact keeps hashes of the training records and their registered domains, so that no later
figure passes a training host off as held out. It also keeps a hash of every host of the table, so
that the gate can see whose label has changed and who has left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spamicity.columns import ABSENT, positions, select
from spamicity.kernels import Bools, Float64s, Int64s
from spamicity.model import Model
from trainer.coverage import unlabelled_hosts
from trainer.data.labelled import LabelledHosts
from trainer.data.splits import domain_hashes, host_keys, row_hashes

_ROWS, _DOMAINS, _ROWS_HAVE_TERMS = "training_rows", "training_domains", "training_rows_have_terms"
_SPAM, _NORMAL, _RANKING = "table_spam", "table_normal", "table_ranking"
_SPAM_ROWS = "training_spam_rows"
"""Earlier releases kept this in place of the table's hosts."""
_MOST_ROWS_GONE = 0.05


def marks(training: LabelledHosts) -> dict[str, np.ndarray]:
    """Make arrays for `Model.reference` from the hosts of the search, fit and calibration."""
    arrays: dict[str, np.ndarray] = {_ROWS: np.unique(row_hashes(training))}
    if training.hosts is not None:
        arrays[_DOMAINS] = np.unique(domain_hashes(training.hosts))
    if training.terms is not None:
        arrays[_ROWS_HAVE_TERMS] = np.ones(1, bool)
    return arrays


def table_marks(
    table: LabelledHosts, answered: Bools, spamicity: Float64s
) -> dict[str, np.ndarray]:
    """Make arrays for `Model.reference` from the whole table, reserved hosts included."""
    keys, by_score = host_keys(table), np.argsort(-spamicity, kind="stable")
    return {
        _SPAM: np.unique(keys[answered & table.is_spam]),
        _NORMAL: np.unique(keys[answered & ~table.is_spam]),
        _RANKING: keys[by_score[~table.is_spam[by_score]]],
    }


def unseen_by(model: Model, table: LabelledHosts) -> Bools | None:
    """Tell for each host whether it shares neither domain nor record with a training host.

    The result is None if one side has no host names, and the table lacks a column too.
    """
    seen = []
    if _has_names(model, table):
        seen.append(np.isin(domain_hashes(table.hosts or ()), model.reference[_DOMAINS]))
    rows = _rows_as_trained(model, table)
    if rows is not None:
        seen.append(np.isin(rows, model.reference[_ROWS]))
    return ~np.logical_or.reduce(seen) if seen else None


def may_hide_training_hosts(model: Model, table: LabelledHosts) -> bool:
    """Tell whether hosts that look new may be training hosts whose features have changed.

    Without names, they are ruled out only if nearly all training records are still in the table.
    """
    if _has_names(model, table):
        return False
    rows = _rows_as_trained(model, table)
    if rows is None:
        return True
    return bool(np.isin(model.reference[_ROWS], rows, invert=True).mean() > _MOST_ROWS_GONE)


def changed_labels(model: Model, table: LabelledHosts) -> Bools:
    """Tell for each host whether it had the other label in the model's table, lists aside."""
    reference = model.reference
    if _SPAM in reference:
        keys, spam, normal = host_keys(table), reference[_SPAM], reference[_NORMAL]
    else:
        rows = _rows_as_trained(model, table)
        if rows is None or _SPAM_ROWS not in reference:
            return np.zeros(len(table.is_spam), bool)
        keys, spam = rows, reference[_SPAM_ROWS]
        normal = np.setdiff1d(reference[_ROWS], spam)
    was_spam, was_normal = np.isin(keys, spam), np.isin(keys, normal)
    return np.where(table.is_spam, was_normal & ~was_spam, was_spam & ~was_normal)


def departures(models: Sequence[Model], table: LabelledHosts) -> Iterator[Bools]:
    """Tell which hosts of each model's table are gone from this one, or have lost their label.

    Each result covers the hosts that were not spam, from the model's highest score to its lowest.
    `table` holds the labelled hosts only.
    """
    rest, none = unlabelled_hosts(table), np.zeros(0, np.int64)
    labelled, unlabelled = host_keys(table), host_keys(rest) if rest else none
    for model in models:
        ranking, normal = (model.reference.get(name, none) for name in (_RANKING, _NORMAL))
        still_unlabelled = np.isin(ranking, unlabelled) & ~np.isin(ranking, normal)
        yield ~np.isin(ranking, labelled) & ~still_unlabelled


def _has_names(model: Model, table: LabelledHosts) -> bool:
    return _DOMAINS in model.reference and table.hosts is not None


def _rows_as_trained(model: Model, table: LabelledHosts) -> Int64s | None:
    """Hash the table's records as the model's training did, or return None if parts are missing."""
    names, with_terms = model.manifest.features, _ROWS_HAVE_TERMS in model.reference
    if _ROWS not in model.reference or ABSENT in positions(names, table.names):
        return None
    if with_terms and table.terms is None:
        return None
    features = select(table.features, table.names, names)
    terms = table.terms if with_terms else None
    return row_hashes(replace(table, names=names, features=features, terms=terms))
