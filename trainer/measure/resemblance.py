"""Test whether some of a table's hosts resemble the others: a classifier two-sample test."""

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from spamicity.kernels import Bools, Float64s
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.measure import evaluation
from trainer.terms.matrix import TermMatrix

_MOST_HOSTS, _FEWEST_GROUPS = 1_000, 50
"""These limits hold for each side."""
_TELLS_APART_AUC = 0.6
_FOLDS = 3
_PENALTY, _TERMS_SCALE = 10, 3


def resemble(table: LabelledHosts, chosen: Bools) -> bool:
    """Tell whether the chosen hosts are shown to be like the others.

    They are if a linear model cannot tell them apart, even at the high end of its AUC's interval.
    """
    rng = np.random.default_rng(0)
    sides = [rng.permutation(np.flatnonzero(side))[:_MOST_HOSTS] for side in (chosen, ~chosen)]
    sample = np.concatenate(sides)
    table, chosen = table.take(sample), chosen[sample]
    groups = splits.groups(table)
    if min(len(np.unique(groups[side])) for side in (chosen, ~chosen)) < _FEWEST_GROUPS:
        return False
    inputs, scores = _ranks_and_terms(table), np.empty(len(groups))
    for held_out in splits.folds(chosen, groups, _FOLDS, rng):
        rows = splits.rest(held_out, len(groups))
        classifier = RidgeClassifier(alpha=_PENALTY, class_weight="balanced")
        classifier.fit(inputs[rows], chosen[rows])
        scores[held_out] = classifier.decision_function(inputs[held_out])
    return evaluation.auc_estimate(chosen, scores, groups).high < _TELLS_APART_AUC


def _ranks_and_terms(table: LabelledHosts) -> sparse.csr_matrix:
    gaps = np.isnan(table.features)
    ranks: Float64s = rankdata(np.where(gaps, -np.inf, table.features), axis=0) / len(gaps)
    # Rare extremes are where spam differs, and ranks alone would hide them.
    parts = [sparse.csr_matrix(part) for part in (ranks, ranks < 0.05, ranks > 0.95)]
    terms = TermMatrix.of(table.terms or ()).values
    if terms.shape[1]:
        parts.append(normalize(terms) * _TERMS_SCALE)
    return sparse.hstack(parts, format="csr", dtype=float)
