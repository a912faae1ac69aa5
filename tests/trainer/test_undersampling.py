import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.paper.ensemble import balanced_sets


def labels(spam, normal):
    return np.random.default_rng(0).permutation(spam + normal) < spam


@pytest.mark.parametrize(
    ("spam", "normal", "k"),
    [(208, 3641, 18), (674, 4948, 7), (10, 10, 1), (10, 25, 3), (1250, 601, 2), (3, 2100, 700)],
)
def test_number_of_sets_is_the_rounded_ratio_of_the_classes(spam, normal, k):
    assert len(balanced_sets(labels(spam, normal), np.random.default_rng(0))) == k


@given(st.integers(1, 60), st.integers(1, 600), st.booleans())
def test_minor_hosts_are_in_every_set_and_major_hosts_in_one(minor, extra, spam_is_major):
    is_minor = labels(minor, minor + extra)
    sets = balanced_sets(is_minor ^ spam_is_major, np.random.default_rng(0))
    uses = np.bincount(np.concatenate(sets))
    assert uses.tolist() == np.where(is_minor, len(sets), 1).tolist()
    assert max(map(len, sets)) - min(map(len, sets)) <= 1


def test_table_of_one_class_is_a_single_set():
    (rows,) = balanced_sets(np.zeros(5, bool), np.random.default_rng(0))
    assert rows.tolist() == [0, 1, 2, 3, 4]
