from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from spamicity.errors import SpamicityError
from spamicity.model.forest import LEAF
from tests.trainer.tables import noisy_table, table_of
from trainer.data import splits
from trainer.data.reading import read_labelled
from trainer.settings import Settings
from trainer.training import train

QUICK = Settings(generations=1, max_fpr=0.02, jobs=1)
each_recipe = pytest.mark.parametrize("recipe", ["default", "paper"])


def trees_and_threshold(model):
    return [array.tobytes() for array in model.forest.arrays().values()], model.manifest.threshold


@each_recipe
def test_the_seed_changes_the_trees_and_the_number_of_jobs_does_not(recipe):
    settings = replace(QUICK, recipe=recipe)
    one, three, reseeded = (
        trees_and_threshold(train(noisy_table(200), replace(settings, **change)))
        for change in ({}, {"jobs": 3}, {"seed": 1})
    )
    assert one == three != reseeded


@each_recipe
def test_reordered_columns_give_the_same_scores(recipe):
    table, settings = noisy_table(200), replace(QUICK, recipe=recipe)
    rolled = np.roll(table.features, -1, axis=1)
    first = train(table, settings)
    second = train(replace(table, names=(*table.names[1:], "f0"), features=rolled), settings)
    assert (first.ensemble.spamicity(table.features) == second.ensemble.spamicity(rolled)).all()
    assert first.manifest.subsets == second.manifest.subsets


@each_recipe
def test_reserved_hosts_shape_the_validation_figures_and_nothing_else(recipe):
    table, settings = noisy_table(), replace(QUICK, recipe=recipe)
    reserved = splits.is_reserved(table, settings.reserve)
    honest = train(table, settings)
    flipped = train(replace(table, is_spam=table.is_spam ^ reserved), settings)
    auc = roc_auc_score(
        table.is_spam[reserved], honest.ensemble.spamicity(table.features[reserved])
    )
    moved = train(
        replace(table, features=table.features + 9 * reserved[:, None].astype("f4")), settings
    )
    assert trees_and_threshold(honest) == trees_and_threshold(flipped) == trees_and_threshold(moved)
    assert honest.manifest.validation.auc.value == pytest.approx(auc)
    assert flipped.manifest.validation.auc.value == pytest.approx(1 - auc)
    assert auc > 0.8


@each_recipe
def test_new_normal_hosts_are_blocked_at_about_the_rate_asked(recipe):
    table, new = noisy_table(1500, 12, shift=0), noisy_table(20_000, 12, shift=0, seed=1)
    for hosts in (table, new):
        hosts.features[hosts.is_spam] += 0.7
    model = train(table, replace(QUICK, recipe=recipe, reserve=0))
    blocked = model.ensemble.spamicity(new.features) > model.manifest.threshold
    assert blocked[~new.is_spam].mean() <= 1.5 * QUICK.max_fpr
    assert blocked[new.is_spam].mean() > 0.3
    assert model.manifest.validation is None
    assert model.manifest.cautions == ()


@each_recipe
def test_a_row_that_spam_and_many_normal_hosts_share_is_not_blocked(recipe):
    table = noisy_table(1500, shift=2)
    shared = [*np.flatnonzero(table.is_spam)[:120], *np.flatnonzero(~table.is_spam)[:36]]
    table.features[shared] = [-2, -2, 5, 5, 5, 5]
    model = train(table, replace(QUICK, recipe=recipe, reserve=0))
    blocked = model.ensemble.spamicity(table.features) > model.manifest.threshold
    assert not blocked[shared].any()


@each_recipe
@pytest.mark.parametrize("seed", range(4))
def test_with_a_few_coarse_features_no_large_tied_block_is_blocked(recipe, seed):
    rng = np.random.default_rng(seed)
    is_spam = rng.random(1500) < 0.2
    values = rng.random((1500, 3)) < np.where(is_spam, 0.7, 0.4)[:, None]
    table = table_of(values, is_spam, [f"site{row}.example" for row in range(1500)])
    model = train(table, replace(QUICK, recipe=recipe, reserve=0, selector="none"))
    blocked = model.ensemble.spamicity(table.features) > model.manifest.threshold
    assert blocked[~is_spam].mean() <= QUICK.max_fpr


@each_recipe
def test_a_table_that_is_nearly_all_one_domain_trains(recipe):
    table = noisy_table(30_000, features=3, spam_share=0.0004)
    apart = table.is_spam | (np.arange(30_000) < 5)
    hosts = [
        f"s{row}.example" if alone else f"s{row}.big.example" for row, alone in enumerate(apart)
    ]
    model = train(
        replace(table, hosts=tuple(hosts)), replace(QUICK, recipe=recipe, reserve=0, threshold=0)
    )
    assert model.manifest.subsets


@each_recipe
def test_the_fitness_is_what_the_search_reports(recipe):
    by_auc, by_f_score = (
        train(noisy_table(200), replace(QUICK, recipe=recipe, fitness=name)).manifest.search
        for name in ("auc", "f-score")
    )
    assert by_auc != by_f_score


def test_votes_too_coarse_for_the_rate_block_nobody_and_the_model_says_so():
    manifest = train(noisy_table(1500), replace(QUICK, recipe="paper", selector="none")).manifest
    assert manifest.threshold == 1
    assert "no spam host passed the threshold" in manifest.cautions[0]


def test_the_manifest_records_a_given_threshold_the_gaps_and_the_feature_set():
    table = replace(noisy_table(200), feature_set="pages-1")
    table.features[::7, 2] = np.nan
    manifest = train(table, replace(QUICK, threshold=0, selector="none")).manifest
    assert (manifest.threshold, manifest.max_fpr) == (0, None)
    assert (manifest.features_with_gaps, manifest.feature_set) == (("f2",), "pages-1")
    assert manifest.subsets == (table.names,)


def test_progress_within_a_stage_only_moves_forward_and_reaches_the_end():
    shares = {}
    train(noisy_table(200), QUICK, lambda stage, n, of: shares.setdefault(stage, []).append(n / of))
    assert len(shares) == 4
    assert all(each == sorted(each) and each[-1] == 1 for each in shares.values())


@each_recipe
@pytest.mark.parametrize("spam_share", [0.001, 0.4])
def test_a_large_or_lopsided_table_gives_a_model_of_modest_size(recipe, spam_share):
    table = noisy_table(20_000, features=3, spam_share=spam_share, shift=0.7)
    model = train(table, replace(QUICK, recipe=recipe, threshold=0))
    assert (model.forest.feature != LEAF).sum() < 10_000
    assert len(model.forest.roots) < 800
    assert any("training hosts" in text for text in model.manifest.cautions) == (recipe == "paper")


@pytest.mark.parametrize(
    "change",
    [{"max_fpr": 0}, {"max_fpr": np.nan}, {"threshold": -0.1}, {"reserve": 20}, {"jobs": 0}],
)
def test_a_setting_out_of_range_is_refused_by_its_option_name(change):
    with pytest.raises(SpamicityError, match=f"--{next(iter(change)).replace('_', '-')} must be"):
        Settings(**change)


def test_the_default_recipe_ranks_real_reserved_hosts_well(real_data):
    model = train(read_labelled([real_data / "uk2007/joined.csv"]), Settings())
    assert model.manifest.validation.auc.value > 0.85
    assert model.manifest.validation.recall.value > 0.1
