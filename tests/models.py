"""Small models made without training, and the slow, obvious way to score them."""

import numpy as np

from spamicity.model import Manifest, Model
from spamicity.model.forest import LEAF, Forest


def tree(shape):
    """A leaf's value, or (feature, threshold, left, right) and optionally missing_left."""
    nodes = []

    def add(shape):
        index = len(nodes)
        nodes.append([LEAF, 0, False, 0, 0, 0])
        if isinstance(shape, tuple):
            feature, threshold, left, right, missing_left = (*shape, True)[:5]
            nodes[index] = [feature, threshold, missing_left, add(left), add(right), 0]
        else:
            nodes[index][-1] = shape
        return index

    add(shape)
    dtypes = [np.int32, np.float32, np.bool_, np.int32, np.int32, np.float32]
    return Forest(np.zeros(1, np.int32), *map(np.array, zip(*nodes, strict=True), dtypes))


def model_of(forest, features, **manifest):
    defaults = {
        "leaves": "votes",
        "threshold": 0.5,
        "recipe": "test",
        "selector": "none",
        "seed": 0,
    }
    return Model(Manifest(features=tuple(features), **defaults | manifest), forest)


def voting_model(cut=0.5, **manifest):
    """Features a, b, c and d each vote spam above `cut`: four votes are spam, three suspect."""
    forest = Forest.concatenate([tree((feature, cut, -1, 1)) for feature in range(4)])
    return model_of(forest, ["a", "b", "c", "d", "unused"], **manifest)


def random_forest(seed, trees=10, features=8, depth=5):
    """Thresholds are small whole numbers, so that test values land exactly on them."""
    rng = np.random.default_rng(seed)

    def grow(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.uniform(-1, 1)
        feature, threshold = rng.integers(features), rng.integers(-3, 4)
        return feature, threshold, grow(depth - 1), grow(depth - 1), rng.random() < 0.5

    return Forest.concatenate([tree(grow(depth)) for _ in range(trees)])


def reference_total(forest, row):
    total = 0.0
    for node in forest.roots:
        while forest.feature[node] != LEAF:
            value = row[forest.feature[node]]
            if np.isnan(value):
                goes_left = forest.missing_left[node]
            else:
                goes_left = value <= forest.threshold[node]
            node = forest.left[node] if goes_left else forest.right[node]
        total += float(forest.value[node])
    return total
