import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from spamicity.model import Ensemble
from tests.trainer.plain_c45 import shape_of
from trainer.paper import affinity
from trainer.paper import ensemble as paper
from trainer.paper.c45 import grow
from trainer.paper.ensemble import balanced_sets

HOSTS = 500
SUBSETS = (np.random.default_rng(1).random((7, 6)) < 0.5) | np.eye(7, 6, dtype=bool)
FOLDS = np.array_split(np.random.default_rng(2).permutation(HOSTS), 5)


def table(spam_share):
    rng = np.random.default_rng(0)
    is_spam = rng.random(HOSTS) < spam_share
    features = rng.normal(size=(HOSTS, 6)) + is_spam[:, None]
    features[rng.random(HOSTS) < 0.1, 2] = np.nan
    features[:, 3] = 1
    return features.astype(np.float32), is_spam


def plain_spamicity(features, is_spam, subset):
    """Figure 4 of Lu et al., one tree at a time."""
    rng, spamicity = np.random.default_rng(3), np.zeros(HOSTS)
    for held_out in FOLDS:
        training = np.setdiff1d(np.arange(HOSTS), held_out)
        sets = [training[rows] for rows in balanced_sets(is_spam[training], rng)]
        trees = [Ensemble(grow(features[rows], is_spam[rows], subset), "votes") for rows in sets]
        spamicity[held_out] = np.mean([tree.spamicity(features[held_out]) for tree in trees], 0)
    return spamicity


def weighted_f1(is_spam, spamicity):
    return f1_score(is_spam, spamicity > 0, average="weighted", zero_division=0)


@pytest.mark.parametrize(("metric", "peer"), [("auc", roc_auc_score), ("f-score", weighted_f1)])
@pytest.mark.parametrize(("spam_share", "jobs"), [(0.15, 1), (0.15, 3), (0.8, 2), (0.02, 2)])
def test_affinity_equals_a_plain_cross_validation(metric, peer, spam_share, jobs):
    features, is_spam = table(spam_share)
    rng = np.random.default_rng(3)
    fitness = affinity.Affinity(features, is_spam, folds=FOLDS, rng=rng, jobs=jobs, metric=metric)
    expected = [peer(is_spam, plain_spamicity(features, is_spam, subset)) for subset in SUBSETS[:3]]
    assert fitness(SUBSETS[:3]) == pytest.approx(expected, abs=1e-12)


def test_affinity_is_the_same_again_in_another_order_and_in_small_batches(monkeypatch):
    def new_fitness():
        return affinity.Affinity(*table(0.15), folds=FOLDS, rng=np.random.default_rng(3), jobs=2)

    fitness = new_fitness()
    first = fitness(SUBSETS).tolist()
    assert fitness(SUBSETS[::-1]).tolist() == first[::-1]
    monkeypatch.setattr(affinity, "CELLS_AT_A_TIME", 1)
    assert new_fitness()(SUBSETS).tolist() == first


@given(st.lists(st.tuples(st.booleans(), st.integers(-2, 2)), max_size=30))
def test_metrics_with_many_ties_equal_scikit_learns(hosts):
    is_spam, spamicity = map(np.array, zip((True, 0), (False, 0), *hosts, strict=True))
    assert affinity.auc(is_spam, spamicity) == pytest.approx(roc_auc_score(is_spam, spamicity))
    assert affinity.f_score(is_spam, spamicity) == pytest.approx(weighted_f1(is_spam, spamicity))


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_ensemble_for_any_jobs_has_the_tree_of_each_subset_on_each_set(jobs):
    features, is_spam = table(0.15)
    ensemble = paper.ensemble(features, is_spam, SUBSETS, seed=4, jobs=jobs)
    expected = [
        shape_of(grow(features[rows], is_spam[rows], subset))
        for rows in balanced_sets(is_spam, np.random.default_rng(4))
        for subset in SUBSETS
    ]
    assert ensemble.leaves == "votes"
    assert [shape_of(ensemble.forest, root) for root in ensemble.forest.roots] == expected
