import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.explain import contributions, reasons
from spamicity.model.forest import Forest
from spamicity.verdicts import Reason
from tests.models import model_of, random_forest, reference_total, tree, voting_model
from trainer.node_means import with_node_means


def rows(*values):
    return np.array(values, np.float32)


@given(st.integers(0, 10_000))
def test_contributions_and_the_base_add_up_to_the_sum_over_the_trees(seed):
    rng = np.random.default_rng(seed)
    hosts = rng.choice([*range(-4, 5), np.nan], (40, 30)).astype(np.float32)
    plain = random_forest(seed, trees=4, features=30, depth=3)
    model = model_of(with_node_means(plain, hosts[:20]), [f"f{n}" for n in range(30)])

    base, by_feature = contributions(model, hosts[:, plain.used_features])

    totals = [reference_total(plain, host) for host in hosts]
    np.testing.assert_allclose(base + by_feature.sum(axis=1), totals, atol=1e-9)
    assert base == pytest.approx(np.mean(totals[:20]), abs=1e-5)


def test_each_step_is_credited_to_the_feature_that_it_tested():
    # Leaves -1, -1, 0 and 1 give the root a mean of -0.25, and its right child 0.5.
    training = rows([0, 9, 0], [0, 9, 0], [0, 9, 1], [1, 9, 1])
    forest = with_node_means(tree((2, 0.5, -1, (0, 0.5, 0, 1, False))), training)
    model = model_of(forest, ["words", "unused", "links"])

    assert reasons(model, rows([np.nan, 0.7], [5, 1e-9])) == [
        [Reason("links", 0.7, 0.75), Reason("words", None, 0.5)],
        [Reason("links", 1e-9, -0.75)],
    ]


def test_reasons_are_the_strongest_of_either_sign():
    forest = Forest.concatenate([tree((n, 0, -size, size)) for n, size in enumerate([1, 3, 2])])
    model = model_of(forest, "abc", leaves="margins")
    assert reasons(model, rows([1, -1, 1]), top=2) == [[Reason("b", -1, -3), Reason("c", 1, 2)]]


def test_no_hosts_or_no_splits_give_no_reasons():
    assert reasons(voting_model(), np.empty((0, 4), np.float32)) == []
    assert reasons(model_of(tree(1), "a"), np.empty((2, 0), np.float32)) == [[], []]


def test_values_of_the_wrong_width_never_reach_a_kernel():
    with pytest.raises(ValueError, match="one column for each"):
        contributions(voting_model(), rows([1, 2]))
    with pytest.raises(ValueError, match="hosts lack"):
        with_node_means(voting_model().forest, rows([1, 2]))
