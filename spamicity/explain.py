"""Why a host got its score: each step down a tree is credited to the feature that was tested.

A step's worth is the change in the mean output of the training hosts below (Saabas's path
contributions). The steps telescope, so the base and all contributions add up to the trees' sum.
"""

import math
from typing import NamedTuple

import numpy as np

from spamicity.columns import positions
from spamicity.kernels import Float32s, Float64s, Int64s, kernel
from spamicity.model import Model, Terms
from spamicity.model.forest import LEAF, ForestArrays, goes_left
from spamicity.verdicts import Reason


class Contributions(NamedTuple):
    """In the units of the sum over the trees: votes, or the margin."""

    base: float
    """The mean sum in training."""
    by_feature: Float64s
    """(hosts, used features)"""


def contributions(model: Model, values: Float32s, terms: Terms | None = None) -> Contributions:
    """`values` is (hosts, used features). A positive contribution points towards spam."""
    if values.shape[1:] != (len(model.used_features),):
        raise ValueError("values must have one column for each of the model's used features")
    forest = model.forest
    column_of = positions(model.manifest.features, model.used_features)
    by_feature = _credit_steps(
        ForestArrays(**forest.arrays()), column_of, np.ascontiguousarray(values, np.float32)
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
def _credit_steps(trees: ForestArrays, column_of: Int64s, values: Float32s) -> Float64s:
    roots, feature, threshold, missing_left, left, right, mean = trees
    credit = np.zeros(values.shape)
    for host in range(len(values)):
        for node in roots:
            while feature[node] != LEAF:
                column = column_of[feature[node]]
                is_left = goes_left(values[host, column], threshold[node], missing_left[node])
                child = left[node] if is_left else right[node]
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
