from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import BadModel
from spamicity.model import Ensemble
from spamicity.model.forest import Forest
from spamicity.model.predictor import CompiledForest
from tests.models import random_forest, reference_total, tree


def values_around(thresholds, seed, shape):
    """On each threshold, the floats beside it, the extremes, and missing."""
    on = np.float32(thresholds)
    largest = np.finfo(np.float32).max
    beside = [np.nextafter(on, largest), np.nextafter(on, -largest)]
    pool = np.concatenate([on, *beside, np.float32([np.nan, -0.0, largest, -largest])])
    return np.random.default_rng(seed).choice(pool, shape)


def in_both_kernels(forest, rows):
    """One host at a time is walked, and a thousand together are swept."""
    compiled = CompiledForest(forest)
    walked = [compiled.totals(row[None])[0] for row in rows]
    swept = compiled.totals(np.tile(rows, (1 + 1000 // len(rows), 1)))[-len(rows) :]
    return walked, swept.tolist()


@given(seed=st.integers(0, 10**6), trees=st.integers(1, 12), depth=st.integers(0, 6))
def test_both_kernels_equal_the_plain_walk_on_and_beside_every_threshold(seed, trees, depth):
    forest = random_forest(seed, trees, depth=depth)
    rows = values_around(range(-3, 4), seed, (37, 8))
    expected = [reference_total(forest, row) for row in rows]
    assert in_both_kernels(forest, rows) == (expected, expected)


@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.booleans())
def test_any_threshold_sends_itself_left_and_the_next_float_right(threshold, missing_left):
    forest = tree((0, threshold, -1, 1, missing_left))
    rows = values_around([threshold], 0, (40, 1))
    expected = [reference_total(forest, row) for row in rows]
    assert in_both_kernels(forest, rows) == (expected, expected)


def test_a_deep_lopsided_tree_scores_like_any_other():
    shape = 1.0
    for step in range(300):
        shape = (0, -step, shape, step / 300) if step % 2 else (1, step, step / 300, shape)
    rows = np.random.default_rng(0).integers(-400, 400, (50, 2)).astype(np.float32)
    expected = [reference_total(tree(shape), row) for row in rows]
    assert in_both_kernels(tree(shape), rows) == (expected, expected)


def test_votes_are_averaged_and_margins_go_through_tanh():
    forest = Forest.concatenate([tree(1), tree(1), tree(-1), tree(1)])
    host = np.zeros((1, 1), np.float32)
    assert Ensemble(forest, "votes").spamicity(host) == [0.5]
    assert Ensemble(forest, "margins").spamicity(host) == [np.tanh(1)]


def test_too_few_columns_are_refused_before_a_kernel_reads_past_them():
    with pytest.raises(ValueError, match="need 6 columns"):
        CompiledForest(tree((5, 0, -1, 1))).totals(np.zeros((3, 5), np.float32))


@pytest.mark.parametrize(
    ("array", "index", "value", "cause"),
    [
        ("left", 0, 99, "out of range"),
        ("left", 0, -1, "out of range"),
        ("right", 2, 0, "cycle"),
        ("right", 2, 2, "cycle"),
        ("right", 2, 5, "out of range"),
        ("left", 0, 3, "no parent or with several"),
        ("roots", 1, 99, "roots"),
        ("feature", 0, -2, "negative"),
        ("value", 1, np.inf, "not a number"),
        ("threshold", 0, np.nan, "not a number"),
    ],
)
def test_arrays_that_are_not_trees_are_refused(array, index, value, cause):
    forest = Forest.concatenate([tree((0, 0, -1, (1, 0, -1, 1))), tree(1)])
    damaged = getattr(forest, array).copy()
    damaged[index] = value
    with pytest.raises(BadModel, match=cause):
        replace(forest, **{array: damaged})
