import numpy as np
import pytest
from scipy.stats import rankdata

from spamicity.model import Ensemble
from tests.needs import unavailable
from tests.trainer import weka
from trainer.data.reading import read_labelled
from trainer.paper.c45 import grow
from trainer.paper.ensemble import balanced_sets


@pytest.fixture(scope="module")
def j48():
    if not weka.is_installed():
        unavailable(weka.NEEDS)
    with weka.running_j48() as j48:
        yield j48


@pytest.fixture(scope="module")
def content(real_data):
    return read_labelled([real_data / "uk2007/content.arff"])


def trials(is_spam, splits):
    """A balanced set, some columns and held-out rows: about 18 of these for each split."""
    rng = np.random.default_rng(0)
    for split in range(splits):
        held_out, training = np.split(rng.permutation(len(is_spam)), [770])
        for rows in balanced_sets(is_spam[training], rng):
            yield training[rows], rng.random(96) < (0.5 if split else 1), held_out


def agreement(j48, ours, theirs, is_spam, splits):
    """For each tree: the share of predictions that agree, and whether the sizes do."""
    results = []
    for rows, columns, held_out in trials(is_spam, splits):
        forest = grow(ours[rows], is_spam[rows], columns)
        called_spam = Ensemble(forest, "votes").spamicity(ours[held_out]) > 0
        peer = j48(theirs[rows][:, columns], is_spam[rows], theirs[held_out][:, columns])
        results.append(((called_spam == peer.is_spam).mean(), len(forest.feature) == peer.nodes))
    return np.array(results).T


def test_trees_on_ranked_columns_are_j48s(j48, content):
    ranks = rankdata(content.features, "dense", axis=0).astype(np.float32)
    predictions, sizes = agreement(j48, ranks, ranks, content.is_spam, splits=5)
    assert len(sizes) >= 50
    assert predictions.min() == 1
    assert sizes.all()


def test_trees_on_raw_columns_differ_from_j48s_only_by_its_tolerance(j48, content):
    raw, magnified = content.features, content.features * np.float32(2**60)
    assert agreement(j48, raw, raw, content.is_spam, splits=1)[0].min() < 1
    predictions, sizes = agreement(j48, raw, magnified, content.is_spam, splits=2)
    assert predictions.min() == 1
    assert sizes.all()


def test_values_near_a_billionth_split_here_and_not_in_j48(j48):
    features = np.arange(1, 9, dtype=np.float32)[:, None] * np.float32(1e-9)
    is_spam = np.arange(8) >= 4
    assert len(grow(features, is_spam).feature) == 3
    assert j48(features, is_spam, features).nodes == 1
