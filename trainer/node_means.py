"""Store in each inner node the mean output below it, from which reasons are worked out."""

from dataclasses import replace

import numpy as np

from spamicity.kernels import Float32s, Float64s, Int64s, kernel
from spamicity.model.forest import LEAF, Forest, ForestArrays, goes_left


def with_node_means(forest: Forest, features: Float32s) -> Forest:
    """Give each inner node the mean output of the hosts, (hosts, all columns), that reach it."""
    if features.shape[1] <= forest.feature.max():
        raise ValueError("the trees test a column that the hosts lack")
    trees = ForestArrays(**forest.arrays())
    visits = _count_visits(trees, np.ascontiguousarray(features, np.float32))
    return replace(forest, value=_node_means(trees, visits).astype(np.float32))


@kernel
def _count_visits(trees: ForestArrays, features: Float32s) -> Int64s:
    roots, feature, threshold, missing_left, left, right, _ = trees
    visits = np.zeros(len(feature), np.int64)
    for host in range(len(features)):
        for node in roots:
            while feature[node] != LEAF:
                tested = features[host, feature[node]]
                is_left = goes_left(tested, threshold[node], missing_left[node])
                node = left[node] if is_left else right[node]
                visits[node] += 1
    return visits


@kernel
def _node_means(trees: ForestArrays, visits: Int64s) -> Float64s:
    means = trees.value.astype(np.float64)
    for node in range(len(means) - 1, -1, -1):  # Children come after their parent.
        if trees.feature[node] != LEAF:
            left, right = trees.left[node], trees.right[node]
            hosts = visits[left] + visits[right]
            left_share = visits[left] / hosts if hosts else 0.5
            means[node] = left_share * means[left] + (1 - left_share) * means[right]
    return means
