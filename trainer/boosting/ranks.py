"""A linear model on the features' ranks, stored as one small tree for each feature.

Trees find a few strong features, and a linear model adds up many weak ones, so their errors
differ. Ranks are taken in eight steps, which a tree of depth three holds exactly.
"""

import numpy as np
from sklearn.linear_model import Ridge

from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model.forest import LEAF, Forest

WEIGHT = 0.4
"""The standard deviation of what this model adds to the margin."""
PENALTY = 3
MOST_FEATURES = 200
"""A wider table gives the features whose ranks differ most between the classes."""

_STEPS = 8
_STEP_OF_A_GAP = 4
# A tree's nodes go level by level: seven splits, then a leaf for each step.
_EDGE_OF_SPLIT = [3, 1, 5, 0, 2, 4, 6]
_NODES = 2 * _STEPS - 1


def rank_trees(features: Float32s, is_spam: Bools) -> Forest | None:
    """Fit ridge regression on the ranks. Return None if they tell no hosts apart."""
    edges = np.array([_edges(column) for column in features.T], np.float32)
    steps = np.column_stack(list(map(_steps, features.T, edges)))
    counts = np.array([np.bincount(column, minlength=_STEPS) for column in steps.T])
    rank_of_step = (counts.cumsum(axis=1) - counts / 2) / len(features)
    ranks = rank_of_step[np.arange(len(edges)), steps]

    varying = np.flatnonzero(counts.max(axis=1) < len(features))
    if not len(varying) or is_spam.all() or not is_spam.any():
        return None
    spam_means, normal_means = ranks[is_spam].mean(axis=0), ranks[~is_spam].mean(axis=0)
    gaps = np.abs(spam_means - normal_means)[varying]
    columns = np.sort(varying[np.argsort(-gaps, kind="stable")[:MOST_FEATURES]])
    weights = Ridge(PENALTY).fit(ranks[:, columns], is_spam).coef_
    deviation = (ranks[:, columns] @ weights).std()
    if deviation < 1e-9:
        return None
    # Halfway between the classes stays even odds.
    centred = rank_of_step - (spam_means + normal_means)[:, None] / 2
    leaves = centred[columns] * weights[:, None] * WEIGHT / deviation
    return _as_forest(columns, edges[columns], leaves)


def _edges(column: Float32s) -> Float32s:
    """Find the highest value of each step but the last."""
    known = np.sort(column[~np.isnan(column)])
    if not len(known):
        return np.zeros(_STEPS - 1, np.float32)
    return known[np.arange(1, _STEPS) * (len(known) - 1) // _STEPS]


def _steps(column: Float32s, edges: Float32s) -> Int64s:
    return np.where(np.isnan(column), _STEP_OF_A_GAP, edges.searchsorted(column))


def _as_forest(columns: Int64s, edges: Float32s, leaves: Float64s) -> Forest:
    roots = np.arange(len(columns), dtype=np.int32) * _NODES
    place = np.arange(_NODES, dtype=np.int32)
    is_split = place < _STEPS - 1
    left = np.where(is_split, roots[:, None] + 2 * place + 1, 0).ravel()
    return Forest(
        roots=roots,
        feature=np.where(is_split, columns[:, None], LEAF).astype(np.int32).ravel(),
        threshold=np.pad(edges[:, _EDGE_OF_SPLIT], ((0, 0), (0, _STEPS))).ravel(),
        missing_left=np.tile(place > 0, len(columns)),  # Right, left, left is _STEP_OF_A_GAP.
        left=left,
        right=left + 1,
        value=np.pad(leaves, ((0, 0), (_STEPS - 1, 0))).astype(np.float32).ravel(),
    )
