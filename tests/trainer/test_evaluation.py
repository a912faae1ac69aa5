import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from spamicity.errors import SpamicityError
from trainer.measure.evaluation import describe, figures


@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 3), st.integers(0, 9))))
def test_auc_equals_scikit_learns_and_each_figure_lies_in_its_interval(hosts):
    is_spam, scores, groups = map(np.array, zip(*hosts, (True, 0, 0), (False, 1, 0), strict=True))
    result = figures(is_spam, scores / 3, 0, groups)

    assert result.auc.value == pytest.approx(roc_auc_score(is_spam, scores))
    for estimate in (result.auc, result.recall, result.false_positive_rate, result.innocent_share):
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
        assert estimate.low < estimate.high


@pytest.mark.parametrize("blocked", [0, 3, 700])
def test_independent_hosts_get_the_exact_binomial_interval_and_a_tie_is_not_spam(blocked):
    scores = np.r_[1.0, np.ones(blocked), np.full(700 - blocked, 0.5)]
    rate = figures(np.arange(701) == 0, scores, threshold=0.5).false_positive_rate
    assert (rate.low, rate.high) == pytest.approx(binomtest(blocked, 700).proportion_ci())


def test_copies_of_a_host_in_one_group_do_not_narrow_the_intervals():
    is_spam = np.arange(200) < 50
    scores = np.random.default_rng(0).normal(is_spam)
    alone = figures(is_spam, scores, 1)
    copied = figures(is_spam.repeat(9), scores.repeat(9), 1, np.arange(200).repeat(9))
    for name in ("auc", "recall", "false_positive_rate", "innocent_share"):
        assert dict(getattr(copied, name)) == pytest.approx(dict(getattr(alone, name)))


@pytest.mark.parametrize(("spam_domains", "shift"), [(5, 1.4), (15, 1.4), (40, 1.4), (40, 3)])
def test_the_auc_interval_covers_the_truth_for_hosts_that_come_in_domains(spam_domains, shift):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        groups = np.arange(300).repeat(rng.integers(1, 5, 300))
        is_spam = groups < spam_domains
        scores = (
            shift * is_spam + 0.8 * rng.normal(size=300)[groups] + rng.normal(0, 0.6, len(groups))
        )
        auc = figures(is_spam, scores, 0, groups).auc
        covered.append(auc.low <= norm.cdf(shift / 2**0.5) <= auc.high)
    assert 0.9 <= np.mean(covered) < 1


def test_one_class_is_an_error_and_no_blocked_host_is_said_in_words():
    with pytest.raises(SpamicityError, match="0 spam and 2 normal"):
        figures(np.zeros(2, bool), np.zeros(2), 0)
    assert "none blocked" in describe(figures(np.array([True, False]), np.zeros(2), 0))
