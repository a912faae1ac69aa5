from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from spamicity.hosts import registered_domain
from tests.trainer.tables import noisy_table, table_of
from trainer.data import splits


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.example.co.uk:8080", "example.co.uk"),
        ("a.b.example.com", "example.com"),
        ("alice.github.io", "alice.github.io"),
        ("co.uk", "co.uk"),
        ("192.0.2.7:81", "192.0.2.7"),
        ("[2001:db8::1]", "[2001:db8::1]"),
    ],
)
def test_registered_domain_follows_the_suffix_list_and_leaves_addresses_whole(host, domain):
    assert registered_domain(host) == domain


def test_groups_join_hosts_through_both_domains_and_identical_rows():
    hosts = ["a.one.com", "b.one.com", "two.com", "three.com", "four.com", "five.com"]
    groups = splits.groups(table_of([[1], [2], [2], [3], [4], [5]], [0] * 6, hosts))
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 4


def test_rows_that_differ_only_in_the_sign_of_zero_or_of_nan_are_one_group():
    groups = splits.groups(table_of([[0.0, np.nan], [-0.0, -np.nan], [0, 0]], [0] * 3))
    assert groups[0] == groups[1] != groups[2]


def test_coarse_features_that_chain_every_domain_together_leave_domains_as_the_groups():
    hosts = [f"h{row % 2}.site{row // 2}.com" for row in range(40)]
    groups = splits.groups(table_of([[row % 2] for row in range(40)], [0] * 40, hosts))
    assert len(set(groups)) == 20


@pytest.mark.parametrize("named", [True, False])
def test_reserved_hosts_stay_the_same_with_fewer_rows_other_labels_and_shuffled_columns(named):
    table = noisy_table(2000) if named else replace(noisy_table(2000), hosts=None)
    reserved = splits.is_reserved(table, 0.2)
    rows = np.random.default_rng(0).permutation(2000)[:700]
    part = table.take(rows)
    names = tuple(name.upper() for name in part.names[::-1])
    part = replace(part, names=names, features=part.features[:, ::-1], is_spam=~part.is_spam)
    assert (splits.is_reserved(part, 0.2) == reserved[rows]).all()
    assert reserved.mean() == pytest.approx(0.2, abs=0.03)
    assert splits.is_reserved(table, 0.3)[reserved].all()
    assert not splits.is_reserved(table, 0).any()


def test_the_reserve_hash_is_the_one_that_existing_registries_were_trained_under():
    assert splits.domain_hashes(["www.example.co.uk"]).tolist() == [8969961302087760322]
    assert splits.row_hashes(table_of([[1, np.nan]], [0])).tolist() == [4452730890799365462]


def test_a_reserved_host_whose_features_were_trained_on_is_not_unseen():
    table = table_of([[1], [1], [2]], [0] * 3, ["a.com", "b.com", "c.com"])
    assert splits.unseen(table, np.array([False, True, True])).tolist() == [False, False, True]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 25)), min_size=10), st.integers(0, 99))
def test_folds_hold_each_host_once_keep_groups_whole_and_have_both_classes(hosts, seed):
    is_spam, groups = map(np.array, zip(*hosts, strict=True))
    count = splits.most_folds(is_spam, groups)
    assume(count >= 2)
    folds = splits.folds(is_spam, groups, count, np.random.default_rng(seed))
    assert sorted(np.concatenate(folds)) == list(range(len(hosts)))
    assert sum(len(set(groups[fold])) for fold in folds) == len(set(groups))
    assert all(len(set(is_spam[fold])) == 2 for fold in folds)


def test_folds_are_even_in_both_classes_despite_a_large_domain_and_vary_with_the_seed():
    is_spam, groups = np.arange(1000) % 10 == 0, np.maximum(np.arange(1000), 99)
    first, second = (splits.folds(is_spam, groups, 5, np.random.default_rng(s)) for s in (0, 1))
    assert [(len(fold), is_spam[fold].sum()) for fold in first] == [(200, 20)] * 5
    assert set(first[1]) != set(second[1])


def test_the_fingerprint_ignores_row_order_but_not_a_changed_label():
    table = noisy_table()
    relabelled = replace(table, is_spam=table.is_spam ^ (np.arange(400) == 7))
    assert splits.fingerprint(table.take(np.arange(400)[::-1])) == splits.fingerprint(table)
    assert splits.fingerprint(relabelled) != splits.fingerprint(table)
