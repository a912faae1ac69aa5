from dataclasses import replace

import numpy as np
import pytest

from spamicity.errors import BadModel
from spamicity.model import drift
from spamicity.model.drift import DriftWindow
from tests.models import voting_model

QUIET, LOUD = 0.1, 0.25


def hosts(count, seed):
    """a is tiny, b is mostly zero, c has gaps and d is a small whole number."""
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=(count, 5)).astype(np.float32)
    values[:, 0] *= 1e-9
    values[rng.random(count) < 0.85, 1] = 0
    values[rng.random(count) < 0.2, 2] = np.nan
    values[:, 3] = rng.integers(0, 3, count)
    return values


MODEL = replace(voting_model(), reference=drift.reference(voting_model(), hosts(3000, seed=0)))


def after(*streams, batch=1000):
    window = DriftWindow(MODEL)
    for values in streams:
        scores = MODEL.ensemble.spamicity(values)
        for start in range(0, len(values), batch):
            window.add(values[start : start + batch, :4], scores[start : start + batch])
    return window.indexes()


def test_fresh_hosts_of_the_same_kind_stay_quiet():
    indexes = after(hosts(drift.MIN_HOSTS, seed=1))
    assert max(indexes.score, *indexes.features.values()) < QUIET
    assert indexes.missing_rates == pytest.approx({"a": 0, "b": 0, "c": 0.2, "d": 0}, abs=0.05)


@pytest.mark.parametrize("factor", [1000, np.nan])
@pytest.mark.parametrize("column", range(4))
def test_one_feature_that_is_rescaled_or_lost_is_named(column, factor):
    values = hosts(2000, seed=1)
    values[:, column] *= factor
    assert [name for name, index in after(values).features.items() if index > LOUD] == [
        "abcd"[column]
    ]


def test_a_shift_shows_in_the_score_and_is_forgotten_after_a_window():
    shifted = hosts(drift.WINDOW_HOSTS, seed=1) + 1
    assert after(shifted).score > LOUD
    assert after(shifted, hosts(drift.WINDOW_HOSTS * drift.SAMPLE_ONE_IN, seed=2)).score < QUIET


@pytest.mark.parametrize("batch", [1, 5, 8, 625, 5000])
def test_the_size_of_batches_does_not_change_the_sample(batch):
    values = hosts(7001, seed=1)
    assert after(values, batch=batch) == after(values, batch=1000)


def test_nothing_is_reported_for_a_small_sample_or_a_model_without_a_reference():
    assert after(hosts(drift.MIN_HOSTS - 1, seed=1)) is None
    window = DriftWindow(voting_model())
    window.add(np.zeros((20_000, 4), np.float32), np.zeros(20_000))
    assert window.indexes() is None


def test_held_out_scores_replace_those_of_the_training_hosts():
    reference = drift.reference(voting_model(), hosts(100, seed=0), np.full(10, 0.25))
    assert (reference["edges"][0, 0], reference["shares"][0, 0]) == (0.25, 1)


def test_a_reference_of_the_wrong_shape_is_refused():
    with pytest.raises(BadModel):
        DriftWindow(replace(MODEL, reference=MODEL.reference | {"edges": np.zeros((2, 9))}))
