import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from spamicity.jobs import silent
from tests.trainer.tables import noisy_table
from trainer.calibration import Calibration
from trainer.fitting import out_of_fold_scores
from trainer.settings import Settings


def threshold_for(normal_scores, rate):
    count = len(normal_scores)
    calibration = Calibration(np.zeros(count, bool), np.arange(count), normal_scores, normal_scores)
    return calibration.threshold(rate)


@given(st.lists(st.floats(-1, 1), min_size=1), st.floats(0.001, 0.999))
def test_the_threshold_is_a_spamicity_from_0_up_that_at_most_the_rate_exceed(scores, rate):
    threshold = threshold_for(np.array(scores), rate)
    assert 0 <= threshold <= 1
    assert (np.array(scores) > threshold).mean() <= rate


@pytest.mark.parametrize(("hosts", "most"), [(6000, 0.98), (1500, 0.98), (700, 1), (40, 1)])
def test_nineteen_thresholds_in_twenty_keep_new_hosts_within_the_rate(hosts, most):
    rng = np.random.default_rng(0)
    thresholds = [threshold_for(rng.uniform(-1, 1, hosts), 0.002) for _ in range(400)]
    assert 0.92 <= np.mean((1 - np.array(thresholds)) / 2 <= 0.002) <= most


@pytest.mark.parametrize(("likeness", "least"), [(0.999, 0), (0.9, 0), (0, 0.35)])
def test_hosts_that_come_by_the_domain_keep_the_rate_however_alike_they_are(likeness, least):
    rng, groups, rates = np.random.default_rng(0), np.arange(4000) // 40, []
    for _ in range(300):
        shared, own = rng.normal(size=100)[groups], rng.normal(size=4000)
        scores = np.tanh((likeness**0.5 * shared + (1 - likeness) ** 0.5 * own) / 2)
        threshold = Calibration(np.zeros(4000, bool), groups, scores, scores).threshold(0.002)
        rates.append(norm.sf(2 * np.arctanh(min(threshold, 1 - 1e-12))))
    assert np.mean(np.array(rates) <= 0.002) >= 0.8
    assert np.mean(rates) >= least * 0.002


def test_many_hosts_still_leave_a_margin_below_the_rate():
    scores = np.linspace(0, 1, 100_000)
    assert (scores > threshold_for(scores, 0.01)).mean() == pytest.approx(0.006, rel=0.01)


def test_tied_scores_at_the_top_raise_the_threshold_to_them():
    assert threshold_for(np.repeat([0.75, -1.0], [50, 950]), 0.01) == 0.75


def test_too_few_normal_hosts_put_the_threshold_beyond_them_all():
    assert threshold_for(np.linspace(-0.9, 0.5, 100), 0.002) > 0.6
    assert threshold_for(np.full(30, 0.5), 0.002) > 0.6
    assert threshold_for(np.full(30, -1.0), 0.002) > 0.3


def test_calibration_scores_no_host_with_a_model_that_saw_its_group():
    table, groups = noisy_table(100), np.arange(100) // 4
    table.features[:, 0] = groups

    class Memoriser:
        def __init__(self, features, is_spam, progress):
            self.groups = features[:, 0]

        def spamicity(self, features):
            return np.where(np.isin(features[:, 0], self.groups), 1, 0.25)

    scores = out_of_fold_scores(Memoriser, table, groups, Settings(), silent)
    assert (scores == 0.25).all()
    assert Calibration(table.is_spam, groups, scores, -scores).threshold(0.2) == 0.25
