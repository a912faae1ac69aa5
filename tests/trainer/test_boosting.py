from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from spamicity.jobs import silent
from spamicity.model import Ensemble
from spamicity.model.forest import LEAF
from tests.models import reference_total
from tests.trainer.tables import noisy_table, table_of
from trainer.boosting import planning, ranks, trees
from trainer.boosting.binning import MISSING, binned
from trainer.boosting.booster import boost
from trainer.boosting.planning import FAST_LEARNING, SLOW_LEARNING
from trainer.boosting.trees import Shape, TrainingSet
from trainer.settings import Settings

ONE_JOB = Settings(jobs=1)
ANY_FLOATS = st.floats(width=32, allow_infinity=False)


def fitted(table, boosting=SLOW_LEARNING):
    subsets = np.ones((2, len(table.names)), bool)
    return planning.fit(subsets, boosting, ONE_JOB, table.features, table.is_spam, silent)


@given(arrays(np.float32, st.tuples(st.integers(1, 400), st.just(1)), elements=ANY_FLOATS))
def test_a_bin_is_at_most_a_cut_exactly_where_the_value_is_at_most_its_edge(features):
    table = binned(features)
    assert ((np.arange(MISSING) >= table.bins.T) == (features <= table.edges)).all()


@pytest.mark.parametrize("boosting", [SLOW_LEARNING, FAST_LEARNING])
def test_the_stored_trees_give_the_margins_that_boosting_saw_gaps_included(boosting):
    table = noisy_table(600)
    table.features[np.random.default_rng(0).random((600, 6)) < 0.2] = np.nan
    binning, subsets, boosting = binned(table.features), np.eye(6) > 0, replace(boosting, sets=4)
    rows = np.arange(400)
    grown, margins = boost(binning.bins, table.is_spam, rows, subsets, boosting, ONE_JOB, silent)
    forest = trees.as_forest(grown, binning.edges)
    totals = [reference_total(forest, row) for row in table.features[::5]]
    assert totals == pytest.approx(margins[::5], abs=1e-5)
    assert forest.feature[forest.roots].tolist() == [*range(6)] * 4


def test_a_split_is_the_best_that_trying_every_cut_finds():
    rng = np.random.default_rng(0)
    bins = rng.integers(200, size=(1, 300), dtype=np.uint8)
    gradients, hessians = rng.normal(size=300) + (bins[0] > 120), rng.uniform(0.5, 1, 300)
    whole = [(values * trees.UNIT).astype(np.int64) for values in (gradients, hessians)]
    sample = TrainingSet(np.arange(300, dtype=np.uint32), *whole)
    tree = trees.grow(bins, sample, np.array([0]), Shape(leaves=2, cuts=3), rng)

    def step(side):
        return -gradients[side].sum() / (hessians[side].sum() + 2)

    def gain(cut):
        return sum(-step(side) * gradients[side].sum() for side in (bins[0] <= cut, bins[0] > cut))

    cut = tree[0]["cut"]
    assert gain(cut) == max(map(gain, range(200)))
    assert tree["value"][1:] == pytest.approx([step(bins[0] <= cut), step(bins[0] > cut)], 1e-4)


def test_features_near_one_billionth_split_like_any_other():
    table = noisy_table()
    tiny = replace(table, features=table.features * np.float32(2**-30))
    assert (fitted(tiny).spamicity(tiny.features) == fitted(table).spamicity(table.features)).all()


def test_a_gap_that_marks_spam_is_learnt():
    table = noisy_table(shift=0)
    table.features[table.is_spam, 4] = np.nan
    hosts = np.array([[0, 0, 0, 0, value, 0] for value in (np.nan, -9, 0, 9)], np.float32)
    assert (fitted(table).spamicity(hosts) > 0).tolist() == [True, False, False, False]


@pytest.mark.parametrize("spam_share", [0.03, 0.5, 0.9])
def test_spamicity_is_0_where_both_classes_are_equally_dense_whatever_their_sizes(spam_share):
    rng = np.random.default_rng(0)
    is_spam = rng.random(20_000) < spam_share
    # 1 is as common in both classes; 2 is four times commoner in spam, and 0 in normal hosts.
    values = rng.choice(3, 20_000, p=[0.4, 0.5, 0.1])
    ensemble = fitted(table_of(np.where(is_spam, 2 - values, values)[:, None], is_spam))
    low, even, high = ensemble.spamicity(np.array([[0], [1], [2]], np.float32))
    assert even == pytest.approx(0, abs=0.05)
    assert low < -0.3 < 0.3 < high


def test_features_that_never_vary_give_trees_of_one_leaf_and_even_odds():
    table = table_of([[1, np.nan]] * 50, np.arange(50) < 10)
    ensemble = fitted(table)
    assert (ensemble.forest.feature == LEAF).all()
    assert ensemble.spamicity(table.features) == pytest.approx(0, abs=1e-4)


def test_diverse_passes_over_near_copies_unless_nothing_else_is_left():
    best_first = np.array([[*map(int, bits)] for bits in ("11110000", "11110001", "00111100")]) > 0
    assert (planning.diverse(best_first, 2) == best_first[[0, 2]]).all()
    assert (planning.diverse(best_first, 7) == best_first).all()


@pytest.mark.parametrize("selector", ["immune", "ica", "ga"])
def test_each_selector_finds_distinct_subsets_with_the_planted_features(selector):
    table = noisy_table(features=24)
    settings = Settings(selector=selector, generations=2, jobs=1)
    bins = binned(table.features).bins
    subsets = planning.search(bins, table.is_spam, np.arange(400), settings, silent).subsets
    assert subsets[:, :2].sum() >= 13
    assert (subsets[:, None] != subsets).sum(axis=2)[np.triu_indices(7, 1)].min() >= 6


def test_a_clean_intricate_table_gets_the_high_learning_rate():
    values = np.random.default_rng(0).normal(size=(4000, 8))
    table = table_of(values, np.sin(3 * values).sum(axis=1) > 1.5)
    training, held_out = table.take(np.arange(2000)), table.take(np.arange(2000, 4000))
    plan = planning.default_plan(training, np.arange(2000), Settings(selector="none"), silent)
    ensemble = plan.fit(training.features, training.is_spam, silent)
    assert (
        len(ensemble.forest.roots) == 7 * FAST_LEARNING.sets + 8 * plan.fit.keywords["with_ranks"]
    )
    assert roc_auc_score(held_out.is_spam, ensemble.spamicity(held_out.features)) > 0.93


def test_the_rank_trees_are_a_linear_model_on_each_features_eighth():
    table = noisy_table(801)
    features, is_spam = table.features, table.is_spam
    eighths = (features.argsort(axis=0).argsort(axis=0) - 1).clip(0) // 100
    margins = Ensemble(ranks.rank_trees(features, is_spam), "margins").compiled.totals(features)
    expected = Ridge(ranks.PENALTY).fit(eighths / 8, is_spam).predict(eighths / 8)
    assert np.corrcoef(margins, expected)[0, 1] > 0.99999
    assert margins.std() == pytest.approx(ranks.WEIGHT)
    assert margins[is_spam].mean() == pytest.approx(-margins[~is_spam].mean(), abs=1e-6)


def test_the_rank_trees_score_gaps_as_in_training_and_skip_what_says_least(monkeypatch):
    monkeypatch.setattr(ranks, "MOST_FEATURES", 2)
    table = noisy_table()
    table.features[::3, 0], table.features[:, 2], table.features[:, 3] = np.nan, np.nan, 1
    forest = ranks.rank_trees(table.features, table.is_spam)
    assert forest.used_features.tolist() == [0, 1]
    margins = Ensemble(forest, "margins").compiled.totals(table.features)
    assert margins.std() == pytest.approx(ranks.WEIGHT)
    assert ranks.rank_trees(table.features[:, 2:4], table.is_spam) is None


@pytest.mark.parametrize("is_linear", [True, False])
def test_the_ranks_are_added_only_where_they_help(is_linear):
    values = np.random.default_rng(0).normal(size=(600, 40))
    is_spam = values.sum(axis=1) > 6 if is_linear else np.abs(values[:, 0]) > 1.5
    plan = planning.default_plan(
        table_of(values, is_spam), np.arange(600), Settings(selector="none", jobs=1), silent
    )
    assert plan.fit.keywords == {"with_ranks": is_linear}
