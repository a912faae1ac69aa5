import numpy as np
import pytest

from trainer.measure.compare import FoldScores, mean_over_folds, recall_at, summarize


def test_recall_counts_only_spam_above_the_last_normal_host_that_may_not_be_blocked():
    scores, is_spam = np.array([*range(200), 196, 197, 197.5, 300]), np.arange(204) >= 200
    assert recall_at(is_spam, scores, 0.01) == 0.5


def test_the_interval_over_folds_is_nadeau_and_bengios():
    estimate = mean_over_folds(np.arange(5.0))
    margin = 2.7764 * np.sqrt(2.5 * (1 / 5 + 1 / 4))
    assert (estimate.low, estimate.high) == pytest.approx((2 - margin, 2 + margin), abs=1e-3)


def test_results_pair_each_method_with_the_first():
    is_spam = np.array([False, False, True, True])
    first, second = summarize(
        {
            "good": [FoldScores(is_spam, np.array([0, 1, 2, 3]), np.arange(4) > 2)] * 5,
            "poor": [FoldScores(is_spam, np.array([0, 2, 1, 3]))] * 5,
        }
    )
    assert (first.auc, first.spam_caught, first.normal_blocked) == (1, 0.5, 0)
    assert (second.auc_difference.value, second.recall_difference.value) == (-0.25, -0.5)
    assert second.average_precision_difference.value == pytest.approx(-1 / 6)
    assert second.spam_caught is None
