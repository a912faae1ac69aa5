"""Explain a host's score: each step down a tree is credited to the feature that was tested.

A step's worth is the change in the mean output of the training hosts below (Saabas's path
contributions). The steps telescope, so the base and all contributions add up to the trees' sum.
A term's contribution is exact: its value times its weight.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from spamicity.columns import positions
from spamicity.kernels import Float32s, Float64s, Int64s, kernel
from spamicity.model import Model, Terms
from spamicity.model.forest import LEAF, ForestArrays, goes_left
from spamicity.model.terms import MARKUP_BIT, TermWeights, hashed, term_at
from spamicity.verdicts import Reason

MARKUP = "markup: all"
"""The name of the reason that stands for all of a host's hashed terms."""


class Contributions(NamedTuple):
    """The parts of some hosts' scores, in votes or in units of the margin."""

    base: float
    """The trees' mean sum in training."""
    by_feature: Float64s
    """(hosts, used features) A model with terms has one more column, last, for their sum."""


def contributions(model: Model, values: Float32s, terms: Terms | None = None) -> Contributions:
    """Split the scores of (hosts, used features) into parts. A positive one points towards spam."""
    forest, by_feature = model.forest, _tree_contributions(model, values)
    if model.term_weights:
        of_terms = model.term_weights.margins(terms or [b""] * len(values))
        by_feature = np.column_stack([by_feature, of_terms])
    return Contributions(float(forest.value[forest.roots].sum(dtype=np.float64)), by_feature)


def reasons(
    model: Model, values: Float32s, terms: Terms | None = None, *, top: int = 5
) -> list[list[Reason]]:
    """List what moved each host's score most, either way, strongest first.

    That is up to `top` features and, for a model with terms, up to `top` words or linked domains
    and the markup as a whole. One word weighs less than one feature, so they do not compete.
    """
    of_features = _feature_reasons(model, values, top)
    if not model.term_weights or terms is None:
        return of_features
    pairs = zip(of_features, term_reasons(model.term_weights, terms, top), strict=True)
    return [sorted(one + other, key=lambda r: -abs(r.contribution)) for one, other in pairs]


def _tree_contributions(model: Model, values: Float32s) -> Float64s:
    if values.shape[1:] != (len(model.used_features),):
        raise ValueError("values must have one column for each of the model's used features")
    column_of = positions(model.manifest.features, model.used_features)
    trees = ForestArrays(**model.forest.arrays())
    return _credit_steps(trees, column_of, np.ascontiguousarray(values, np.float32))


def _feature_reasons(model: Model, values: Float32s, top: int) -> list[list[Reason]]:
    by_feature = _tree_contributions(model, values)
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


def term_reasons(weights: TermWeights, terms: Terms, top: int) -> Iterator[list[Reason]]:
    """Yield each host's `top` strongest words or linked domains, and its markup as a whole."""
    texts = iter(terms)
    for part in hashed(terms):
        amounts = part.values.astype(np.float64) * weights.weights_of(part.keys)
        is_markup = part.keys & MARKUP_BIT != 0
        for start, end in pairwise(part.starts.tolist()):
            text, words = next(texts), start + np.flatnonzero(~is_markup[start:end])
            strongest = words[_strongest(amounts[None, words], min(top, len(words)))[0]]
            names = [term_at(text, offset) for offset in part.offsets[strongest].tolist()]
            found = list(map(Reason, names, repeat(1.0), amounts[strongest].tolist()))
            of_markup = amounts[start:end][is_markup[start:end]]
            found.append(Reason(MARKUP, 1.0, float(of_markup.sum())))
            yield [reason for reason in found if reason.contribution]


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
