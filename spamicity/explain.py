"""Why a host got its score: each step down a tree is credited to the feature that was tested.

A step's worth is the change in the mean output of the training hosts below (Saabas's path
contributions). The steps telescope, so the base and all contributions add up to the trees' sum.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spamicity.columns import positions
from spamicity.kernels import Bools, Float32s, Float64s, Int32s, Int64s, kernel
from spamicity.model import Model, Terms
from spamicity.model.forest import LEAF, Forest
from spamicity.verdicts import Reason


class Contributions(NamedTuple):
    """In the units of the sum over the trees: votes, or the margin."""

    base: float
    """The mean sum in training."""
    by_feature: Float64s
    """(hosts, used features)"""


class _Trees(NamedTuple):
    """A forest in a form that kernels accept."""

    roots: Int32s
    feature: Int32s
    threshold: Float32s
    missing_left: Bools
    left: Int32s
    right: Int32s
    value: Float32s


def with_node_means(forest: Forest, features: Float32s) -> Forest:
    """Give each inner node the mean output of the hosts, (hosts, all columns), that reach it."""
    if features.shape[1] <= forest.feature.max():
        raise ValueError("the trees test a column that the hosts lack")
    trees = _Trees(**forest.arrays())
    visits = _count_visits(trees, np.ascontiguousarray(features, np.float32))
    return replace(forest, value=_node_means(trees, visits).astype(np.float32))


def contributions(model: Model, values: Float32s, terms: Terms | None = None) -> Contributions:
    """`values` is (hosts, used features). A positive contribution points towards spam."""
    if values.shape[1:] != (len(model.used_features),):
        raise ValueError("values must have one column for each of the model's used features")
    forest = model.forest
    column_of = positions(model.manifest.features, model.used_features)
    by_feature = _credit_steps(
        _Trees(**forest.arrays()), column_of, np.ascontiguousarray(values, np.float32)
    )
    return Contributions(float(forest.value[forest.roots].sum(dtype=np.float64)), by_feature)


def reasons(
    model: Model, values: Float32s, terms: Terms | None = None, *, top: int = 5
) -> list[list[Reason]]:
    """For each host, the features that moved its score most, either way, strongest first."""
    by_feature = contributions(model, values, terms).by_feature
    columns = _strongest(by_feature, min(top, by_feature.shape[1]))
    # Through text, so that a float32 shows as the 0.1 that was sent and not as 0.10000000149.
    shown = np.take_along_axis(values, columns, axis=1).astype(str).astype(np.float64)
    amounts = np.take_along_axis(by_feature, columns, axis=1)
    names = model.used_features
    return [
        [
            Reason(names[column], None if math.isnan(value) else value, amount)
            for column, value, amount in zip(*host, strict=True)
            if amount
        ]
        for host in zip(columns.tolist(), shown.tolist(), amounts.tolist(), strict=True)
    ]


@kernel
def _goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | (math.isnan(value) & missing_left)


@kernel
def _count_visits(trees: _Trees, features: Float32s) -> Int64s:
    roots, feature, threshold, missing_left, left, right, _ = trees
    visits = np.zeros(len(feature), np.int64)
    for host in range(len(features)):
        for node in roots:
            while feature[node] != LEAF:
                tested = features[host, feature[node]]
                goes_left = _goes_left(tested, threshold[node], missing_left[node])
                node = left[node] if goes_left else right[node]
                visits[node] += 1
    return visits


@kernel
def _node_means(trees: _Trees, visits: Int64s) -> Float64s:
    means = trees.value.astype(np.float64)
    for node in range(len(means) - 1, -1, -1):  # Children come after their parent.
        if trees.feature[node] != LEAF:
            left, right = trees.left[node], trees.right[node]
            hosts = visits[left] + visits[right]
            left_share = visits[left] / hosts if hosts else 0.5
            means[node] = left_share * means[left] + (1 - left_share) * means[right]
    return means


@kernel
def _credit_steps(trees: _Trees, column_of: Int64s, values: Float32s) -> Float64s:
    roots, feature, threshold, missing_left, left, right, mean = trees
    credit = np.zeros(values.shape)
    for host in range(len(values)):
        for node in roots:
            while feature[node] != LEAF:
                column = column_of[feature[node]]
                goes_left = _goes_left(values[host, column], threshold[node], missing_left[node])
                child = left[node] if goes_left else right[node]
                credit[host, column] += np.float64(mean[child]) - mean[node]
                node = child
    return credit


@kernel
def _strongest(credit: Float64s, top: int) -> Int64s:
    columns = np.empty((len(credit), top), np.int64)
    for host in range(len(credit)):
        sizes = np.abs(credit[host])
        for rank in range(top):
            columns[host, rank] = sizes.argmax()
            sizes[columns[host, rank]] = -1
    return columns
