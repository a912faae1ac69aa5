import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.paper.affinity import Affinity
from trainer.search import SELECTORS, ga, ica, immune

each_selector = pytest.mark.parametrize("select", SELECTORS.values(), ids=SELECTORS)
TARGET = np.arange(30) % 3 == 0


def likeness(subsets):
    return (subsets == TARGET[: subsets.shape[1]]).mean(axis=1)


def rng(seed=0):
    return np.random.default_rng(seed)


@each_selector
@pytest.mark.parametrize("metric", ["auc", "f-score"])
def test_search_finds_planted_features_among_noise(select, metric):
    planted = [1, 6, 12, 19, 23, 30, 31, 38]
    features = rng().normal(size=(600, 40)).astype(np.float32)
    is_spam = np.arange(600) % 5 < 2
    spam = np.flatnonzero(is_spam)
    # Each planted feature gives away its own eighth of the spam, so all are needed.
    features[spam, np.resize(planted, len(spam))] += 5
    folds = np.array_split(rng().permutation(600), 3)
    fitness = Affinity(features, is_spam, folds=folds, rng=rng(), jobs=1, metric=metric)
    assert not select(fitness, 40, rng=rng(), generations=0).subsets[:, planted].all()
    assert select(fitness, 40, rng=rng(), generations=20).subsets[:, planted].all()


@each_selector
def test_search_with_the_papers_settings_reaches_an_optimum_among_a_billion(select):
    selection = select(likeness, 30, rng=rng())
    assert selection.subsets[0].tolist() == TARGET.tolist()
    assert len(selection.subsets) == 7
    assert len(selection.history) == 100


@each_selector
@given(seed=st.integers(0, 999), features=st.integers(1, 9), keep=st.integers(1, 9))
def test_search_asks_once_about_each_subset_and_returns_the_best(select, seed, features, keep):
    asked = []

    def fitness(subsets):
        asked.extend(map(tuple, subsets))
        return likeness(subsets)

    subsets = select(fitness, features, rng=rng(seed), keep=keep, generations=1).subsets
    assert len(set(asked)) == len(asked)
    assert all(map(any, asked))
    assert len(np.unique(subsets, axis=0)) == len(subsets)
    assert likeness(subsets).tolist() == sorted(likeness(np.array(asked)), reverse=True)[:keep]


@each_selector
def test_search_with_the_same_seed_repeats_and_with_another_differs(select):
    first, again, other = (select(likeness, 30, rng=rng(seed), generations=3) for seed in (1, 1, 2))
    assert first.subsets.tolist() == again.subsets.tolist() != other.subsets.tolist()
    assert first.history == again.history


@each_selector
def test_search_where_everything_scores_zero_still_ends_with_subsets(select):
    selection = select(lambda subsets: np.zeros(len(subsets)), 30, rng=rng(), generations=30)
    assert selection.subsets.shape == (7, 30)


@each_selector
def test_search_reports_each_generation(select):
    steps = []
    select(likeness, 30, rng=rng(), generations=2, progress=lambda _, *step: steps.append(step))
    assert steps == [(0, 2), (1, 2), (2, 2)]


def test_immune_generation_is_7_survivors_37_clones_and_20_newcomers():
    assert immune.clone_counts(7) == [14, 7, 5, 4, 3, 2, 2]
    best = rng().random((7, 96)) < 0.5
    antibodies = immune.suppression(immune.with_mutated_clones(best, rng()), rng(1))
    assert len(np.unique(antibodies, axis=0)) == len(antibodies) == 7 + 37 + 20
    assert antibodies[:7].tolist() == best.tolist()
    changes = antibodies[7:44].astype(int) - np.repeat(best, immune.clone_counts(7), axis=0)
    assert np.abs(changes.sum(axis=1)).tolist() == np.abs(changes).sum(axis=1).tolist()
    assert set(changes.sum(axis=1)) == {-3, -2, -1, 1, 2, 3}


def test_crossover_swaps_the_tails_of_six_pairs_in_ten():
    parents = np.repeat([[True] * 8, [False] * 8], 2000, axis=0)
    of_mothers, of_fathers = np.split(ga.crossover(parents, rng()), 2)
    assert (of_mothers != of_fathers).all()
    assert set(np.diff(of_mothers).sum(axis=1)) == {0, 1}
    assert np.diff(of_mothers).any(axis=1).mean() == pytest.approx(0.6, abs=0.04)


def test_mutation_inverts_one_bit_of_one_chromosome_in_a_hundred():
    inverted = ga.mutation(np.zeros((20_000, 8), bool), rng()).sum(axis=1)
    assert inverted.max() == 1
    assert inverted.mean() == pytest.approx(0.01, abs=0.003)


def test_initial_empires_go_to_the_strongest_in_proportion_to_power():
    power = np.array([9.0] + [1.0] * 9 + [0.5] * 90)
    assert np.bincount(ica.initial_empires(power, rng())).tolist() == [1 + 45] + [1 + 5] * 9


def test_assimilation_and_revolution_move_colonies_and_never_imperialists():
    countries, ruler = np.repeat([[True], [False]], 20_000, axis=1), np.array([0, 0])
    assert ica.assimilation(countries, ruler, rng()).mean(axis=1) == pytest.approx([1, 0.5], 0.03)
    revolted = ica.revolution(countries, ruler, rng())
    assert revolted[0].all()
    assert revolted[1].mean() == pytest.approx(0.01, abs=0.003)


def test_exchange_crowns_the_colony_that_outgrew_its_imperialist():
    ruler, power = np.array([0, 0, 0, 3, 3]), np.array([0.5, 0.6, 0.9, 0.4, 0.4])
    assert ica.exchange(ruler, power).tolist() == [2, 2, 2, 3, 3]


def test_total_power_adds_a_tenth_of_the_colonies_mean():
    _, totals = ica.total_power(np.array([0, 0, 0, 3, 3]), np.array([9.0, 2, 4, 5, 1]))
    assert totals == pytest.approx([9.3, 5.1])


def test_competition_takes_the_weakest_colony_of_the_weakest_empire():
    ruler, power = np.array([0, 0, 2, 2, 2]), np.array([1e9, 0.1, 0.5, 0.2, 0.3])
    assert ica.competition(ruler, power, rng()).tolist() == [0, 0, 2, 0, 2]


def test_collapse_makes_a_colony_of_an_imperialist_without_any():
    assert ica.collapse(np.array([0, 0, 2]), np.ones(3), rng()).tolist() == [0, 0, 0]


def test_ica_stops_when_one_empire_remains_and_completes_its_progress(monkeypatch):
    monkeypatch.setattr(ica, "COUNTRIES", 20)
    done = []
    selection = ica.imperialist_competitive(
        likeness, 30, rng=rng(), generations=50_000, progress=lambda *step: done.append(step[1])
    )
    assert len(selection.history) < 50_000 == done[-1]
