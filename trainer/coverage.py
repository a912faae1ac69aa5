"""Work out how well a table's labels cover its hosts, and add unlabelled hosts where they do not.

Hosts that were chosen by their score, or found on a list, are no sample of the crawl. Then the
table's unlabelled hosts stand for the crawl, and training takes them as normal.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from spamicity.kernels import Bools, Float64s, Int64s
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource
from trainer.measure import evaluation
from trainer.terms.matrix import TermMatrix

SKEWED_LABELS = (
    "the labelled hosts are too few or too unlike the table's other hosts to stand for the crawl,"
    " so its AUC and recall are unknown; to measure them, label a random sample"
)
MOST_UNLABELLED = 30_000
"""A larger crawl is sampled. At the default rate, this many put 60 hosts above the threshold."""

_NEGLIGIBLE_SHARE = 0.02
"""So few unlabelled hosts, such as the undecided ones, leave the labelled hosts as the crawl."""
_HOSTS_COMPARED = 1_000
_TELLS_APART_AUC = 0.6
_FEWEST_COMPARED = 50
_FOLDS = 3
_PENALTY, _TERMS_SCALE = 10, 3


@dataclass(frozen=True, eq=False)
class Coverage:
    """What is known of each host's label. Each array has one entry for each host."""

    labelled: Bools
    """False for a host that is only taken to be normal."""
    answered: Bools
    """Whether the label comes from the table or a label file, and not from a list."""
    unlabelled_weight: float = 1.0
    """How many of the table's unlabelled hosts each one here stands for."""
    skewed: bool = False
    """Whether the labelled hosts are no sample of the crawl."""

    @classmethod
    def complete(cls, table: LabelledHosts) -> Self:
        """Describe a table whose labelled hosts are all that there is to use."""
        return cls(np.ones(len(table.is_spam), bool), ~table.labelled_by(LabelSource.LIST))

    @property
    def unlabelled_hosts(self) -> int:
        """How many of the table's unlabelled hosts these hosts stand for."""
        return round(self.unlabelled_weight * int((~self.labelled).sum()))

    def take(self, rows: Int64s | Bools) -> Self:
        return replace(self, labelled=self.labelled[rows], answered=self.answered[rows])


def with_unlabelled(
    table: LabelledHosts, normal_hosts_wanted: float = 0
) -> tuple[LabelledHosts, Coverage]:
    """Return the hosts to work on: the labelled ones, then any unlabelled ones that are needed.

    They are needed if the labels are skewed, or have fewer than `normal_hosts_wanted`.
    """
    complete, rest = Coverage.complete(table), unlabelled_hosts(table)
    if rest is None or len(rest.is_spam) <= _NEGLIGIBLE_SHARE * len(table.is_spam):
        return table, complete
    # Sampling by a hash takes nearly the same hosts each night.
    sample = rest.take(np.sort(np.argsort(splits.host_keys(rest))[:MOST_UNLABELLED]))
    one_class = table.is_spam.all() or not table.is_spam.any()
    mostly_listed = complete.answered[table.is_spam].sum() < table.is_spam.sum() / 2
    skewed = bool(one_class or mostly_listed or not resemble(table, sample))
    if not skewed and (~table.is_spam).sum() >= normal_hosts_wanted:
        return table, complete
    added = (0, len(sample.is_spam))
    return _stacked(table, sample), Coverage(
        labelled=np.pad(complete.labelled, added),
        answered=np.pad(complete.answered, added),
        unlabelled_weight=len(rest.is_spam) / len(sample.is_spam),
        skewed=skewed,
    )


def unlabelled_hosts(table: LabelledHosts) -> LabelledHosts | None:
    """Return the table's unlabelled hosts as a table of normal hosts, or None if it has none."""
    rest = table.unlabelled
    if not rest:
        return None
    is_spam = np.zeros(len(rest), bool)
    return LabelledHosts(
        table.names, rest.features, is_spam, rest.hosts, table.feature_set, terms=rest.terms
    )


def resemble(one: LabelledHosts, other: LabelledHosts) -> bool:
    """Tell whether two sets of hosts are shown to be alike, by a classifier two-sample test.

    They are if a linear model cannot tell them apart, even at the high end of its AUC's interval.
    """
    rng = np.random.default_rng(0)
    one, other = (
        side.take(rng.permutation(len(side.is_spam))[:_HOSTS_COMPARED]) for side in (one, other)
    )
    both = _stacked(one, other)
    is_first = np.arange(len(both.is_spam)) < len(one.is_spam)
    groups = splits.groups(both)
    if min(len(np.unique(groups[side])) for side in (is_first, ~is_first)) < _FEWEST_COMPARED:
        return False
    inputs, scores = _ranks_and_terms(both), np.empty(len(groups))
    for held_out in splits.folds(is_first, groups, _FOLDS, rng):
        rows = splits.rest(held_out, len(groups))
        classifier = RidgeClassifier(alpha=_PENALTY, class_weight="balanced")
        classifier.fit(inputs[rows], is_first[rows])
        scores[held_out] = classifier.decision_function(inputs[held_out])
    return evaluation.auc_estimate(is_first, scores, groups).high < _TELLS_APART_AUC


def _ranks_and_terms(table: LabelledHosts) -> sparse.csr_matrix:
    gaps = np.isnan(table.features)
    ranks: Float64s = rankdata(np.where(gaps, -np.inf, table.features), axis=0) / len(gaps)
    # Rare extremes are where spam differs, and ranks alone would hide them.
    parts = [sparse.csr_matrix(part) for part in (ranks, ranks < 0.05, ranks > 0.95)]
    terms = TermMatrix.of(table.terms or ()).values
    if terms.shape[1]:
        parts.append(normalize(terms) * _TERMS_SCALE)
    return sparse.hstack(parts, format="csr", dtype=float)


def _stacked(first: LabelledHosts, second: LabelledHosts) -> LabelledHosts:
    added = len(second.is_spam)
    return replace(
        first,
        features=np.vstack([first.features, second.features]),
        is_spam=np.concatenate([first.is_spam, second.is_spam]),
        hosts=None if first.hosts is None else (*first.hosts, *(second.hosts or ())),
        terms=None if first.terms is None else (*first.terms, *(second.terms or ())),
        sources=None,
        corrected=None if first.corrected is None else np.pad(first.corrected, (0, added)),
    )
