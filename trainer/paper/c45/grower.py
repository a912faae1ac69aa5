"""Pruned trees for many feature subsets of one sample."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamicity.kernels import Bools, Float32s, Int64s, kernel
from spamicity.model.forest import LEAF, Forest
from trainer.paper.c45.cache import Cache, new_cache
from trainer.paper.c45.growing import grow_unpruned
from trainer.paper.c45.nodes import Tree, as_forest, descend, new_trees, new_visits, vote
from trainer.paper.c45.pruning import collapse, prune
from trainer.paper.c45.sample import Features, Hosts, Sample, n_log_n_table
from trainer.paper.c45.workspace import Workspace, new_workspace

Votes = NDArray[np.int8]


def grow(features: Float32s, is_spam: Bools, columns: ArrayLike | None = None) -> Forest:
    """Grow one pruned tree of votes that tests only `columns` (indexes or a mask)."""
    subset = np.zeros(features.shape[1], np.bool_)
    subset[slice(None) if columns is None else np.asarray(columns)] = True
    return Grower(features, is_spam, np.arange(len(is_spam))).trees(subset[None])[0]


class Grower:
    """Grows trees on some rows of a table, for one thread at a time.

    A search holds hundreds of these, so between calls each keeps little but its sort and its cache.
    """

    def __init__(
        self, features: Float32s, is_spam: Bools, rows: Int64s, cache_bytes: int = 0
    ) -> None:
        self._features = features
        self._rows = rows[np.argsort(is_spam[rows], kind="stable")]
        self._first_spam = int(np.count_nonzero(~is_spam[rows]))
        self._order = np.argsort(self._columns()).astype(np.min_scalar_type(len(rows)))
        self._n_log_n = n_log_n_table(len(rows))
        self._cache = new_cache(features.shape[1], len(rows), cache_bytes)

    def trees(self, subsets: Bools) -> list[Forest]:
        """Grow a tree for each row of `subsets`, (subsets, features)."""
        return [as_forest(tree) for tree in self._grow(subsets)]

    def votes(self, subsets: Bools, columns: Float32s) -> Votes:
        """Grow those trees, and return their (subsets, hosts) votes on other (features, hosts)."""
        votes = np.empty((len(subsets), columns.shape[1]), np.int8)
        hosts = np.arange(columns.shape[1], dtype=np.uint32)
        _vote_each(self._grow(subsets), columns, hosts, new_visits(len(self._rows)), votes)
        return votes

    def _columns(self) -> Float32s:
        return np.ascontiguousarray(self._features[self._rows].T, np.float32)

    def _grow(self, subsets: Bools) -> Tree:
        order = self._order.astype(np.uint32)
        sample = Sample(self._columns(), order, self._first_spam, self._n_log_n)
        features = np.nonzero(subsets)[1].astype(np.uint32)
        bounds = np.append(0, np.cumsum(subsets.sum(axis=1)))
        trees = new_trees(len(subsets), len(self._rows))
        _grow_each(trees, sample, features, bounds, self._cache, new_workspace(*order.shape))
        return trees


@kernel
def _grow_each(
    trees: Tree, sample: Sample, features: Features, bounds: Int64s, cache: Cache, work: Workspace
) -> None:
    """Grow and prune each tree. Tree i may test features[bounds[i]:bounds[i + 1]]."""
    for i in range(len(trees)):
        count = grow_unpruned(trees[i], sample, features[bounds[i] : bounds[i + 1]], cache, work)
        collapse(trees[i][:count])
        prune(trees[i][:count], sample, work)


@kernel
def _vote_each(trees: Tree, columns: Float32s, hosts: Hosts, visits: Int64s, votes: Votes) -> None:
    for i in range(len(trees)):
        for j in range(descend(trees[i], 0, hosts, columns, visits)):
            node = trees[i][visits[j, 0]]
            if node["feature"] == LEAF:
                for host in hosts[visits[j, 1] : visits[j, 2]]:
                    votes[i, host] = vote(node)
