import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamicity.model import Ensemble
from tests.trainer.plain_c45 import Branch, PlainC45, shape_of
from trainer.data.reading import read_labelled
from trainer.paper.c45 import Grower, grow
from trainer.paper.ensemble import balanced_sets


def noisy_table(seed, hosts, features=5, levels=None, gaps=0.0):
    """Labels that follow the features loosely, so that trees are deep and get pruned."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(hosts, features))
    signal = np.sin(4 * table).sum(axis=1) + table[:, 0] * table[:, -1]
    is_spam = signal + rng.normal(size=hosts) / 2 > rng.uniform(-1, 1)
    if levels:
        table = np.round(table * levels / 4)
    table[rng.random(table.shape) < gaps * rng.random(features)] = np.nan
    return table.astype(np.float32), is_spam


def column(*values):
    return np.array(values, np.float32)[:, None]


def votes(forest, features):
    return Ensemble(forest, "votes").spamicity(features).tolist()


TWO_AND_TWO = np.array([False, False, True, True])


@given(
    seed=st.integers(0, 10**6),
    hosts=st.integers(1, 250),
    features=st.integers(1, 5),
    levels=st.sampled_from([None, 2, 8, 40]),
    gaps=st.sampled_from([0, 0.1, 1]),
)
@settings(max_examples=150)
def test_tree_of_any_table_equals_the_plain_reference(seed, hosts, features, levels, gaps):
    table, is_spam = noisy_table(seed, hosts, features, levels, gaps)
    assert shape_of(grow(table, is_spam)) == PlainC45(table, is_spam).tree(range(features))


def test_tree_of_a_set_large_enough_for_the_widest_minimum_split_equals_the_reference():
    table, is_spam = noisy_table(1, 1200, gaps=0.1)
    forest = grow(table, is_spam)
    assert len(forest.feature) > 50
    assert shape_of(forest) == PlainC45(table, is_spam).tree(range(5))


def test_trees_of_real_hosts_from_a_warm_cache_equal_the_reference(real_data):
    table = read_labelled([real_data / "uk2007/content.arff"])
    rng = np.random.default_rng(0)
    rows = balanced_sets(table.is_spam, rng)[0]
    subsets = rng.random((200, 96)) < 0.2
    trees = Grower(table.features, table.is_spam, rows, cache_bytes=10**6).trees(subsets)
    plain = PlainC45(table.features[rows], table.is_spam[rows])
    for subset, tree in zip(subsets[-4:], trees[-4:], strict=True):
        assert shape_of(tree) == plain.tree(np.flatnonzero(subset))


@pytest.mark.parametrize("cache_bytes", [0, 5_000, 10**7])
def test_cache_of_any_size_gives_the_trees_of_a_fresh_start(cache_bytes):
    table, is_spam = noisy_table(2, 400, features=8, levels=40, gaps=0.2)
    grower = Grower(table, is_spam, np.arange(400), cache_bytes)
    for subsets in np.random.default_rng(0).random((3, 40, 8)) < 0.6:
        for subset, tree in zip(subsets, grower.trees(subsets), strict=True):
            assert shape_of(tree) == shape_of(grow(table, is_spam, subset))


def test_votes_on_and_beside_each_threshold_and_on_gaps_equal_the_forests():
    table, is_spam = noisy_table(3, 300, gaps=0.2)
    nearby = [np.nextafter(table, np.float32(towards)) for towards in (-np.inf, np.inf)]
    others = np.vstack([table, *nearby, noisy_table(4, 300, gaps=1)[0]])
    subsets = np.random.default_rng(0).random((10, 5)) < 0.7
    grower = Grower(table, is_spam, np.arange(300))
    expected = [votes(tree, others) for tree in grower.trees(subsets)]
    assert grower.votes(subsets, np.ascontiguousarray(others.T)).tolist() == expected


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**-100, 2.0**100])
def test_tiny_or_huge_features_split_like_any_other(scale):
    table, is_spam = noisy_table(5, 300)
    plain, scaled = grow(table, is_spam), grow(table * np.float32(scale), is_spam)
    assert len(plain.feature) > 10
    assert scaled.feature.tolist() == plain.feature.tolist()
    assert scaled.threshold.tolist() == (plain.threshold * np.float32(scale)).tolist()


@pytest.mark.parametrize(
    ("low", "high"),
    [(1, 1 + 2**-23), (1 + 2**-23, 1 + 2**-22), (0, 1e-45), (3e38, 3.4e38), (-np.inf, np.inf)],
)
def test_neighbouring_or_extreme_values_are_told_apart(low, high):
    table = column(low, low, high, high)
    assert votes(grow(table, TWO_AND_TWO), table) == [-1, -1, 1, 1]


@pytest.mark.parametrize("value", [7, np.nan])
def test_constant_or_empty_column_gives_a_leaf_and_a_tie_is_normal(value):
    assert shape_of(grow(column(*[value] * 4), TWO_AND_TWO)) == -1


@pytest.mark.parametrize("is_spam", [TWO_AND_TWO, ~TWO_AND_TWO])
def test_gap_never_seen_in_training_goes_to_the_normal_side(is_spam):
    assert votes(grow(column(1, 2, 3, 4), is_spam), column(np.nan)) == [-1]


@pytest.mark.parametrize("spam_value", [-1, 1])
def test_gap_seen_in_spam_goes_to_the_spam_side(spam_value):
    table = column(*[0] * 10, *[spam_value] * 10, *[np.nan] * 5)
    assert votes(grow(table, np.arange(25) >= 10), column(np.nan, 0)) == [1, -1]


def test_tree_on_some_columns_numbers_them_as_the_whole_table_does():
    table = np.hstack([column(1, 2, 3, 4)] * 3)
    assert shape_of(grow(table, TWO_AND_TWO, [2])) == Branch(2, 2, -1, 1, True)


def test_set_with_more_hosts_than_16_bits_can_number_is_learnt():
    table = np.random.default_rng(0).random((70_000, 2), np.float32)
    is_spam = (table[:, 0] > 0.5) & (table[:, 1] > 0.2)
    assert (np.array(votes(grow(table, is_spam), table)) > 0).tolist() == is_spam.tolist()
