"""A host that is judged by its first pages is not blocked more often than the rate allows."""

import numpy as np
import pytest

from spamicity.errors import BadModel
from spamicity.model.labels import LabelRule
from spamicity.registry import Registry
from spamicity.verdicts import SPAM, SUSPECT
from tests.ingest.first_pages import blocked_by, synthetic_records, table_of
from tests.models import model_of, tree
from trainer import few_pages
from trainer.calibration import Calibration
from trainer.settings import Settings
from trainer.training import train

RATE = 0.01


def test_a_model_of_large_hosts_waits_for_as_many_pages_and_says_so(tmp_path):
    records, is_spam = synthetic_records(500, seed=1, pages=4)
    table = table_of([each[-1] for each in records], is_spam)
    registry = Registry(tmp_path)
    registry.publish(train(table, Settings(max_fpr=RATE, selector="none", jobs=1)))
    model = registry.load()
    records, is_spam = synthetic_records(200, seed=2, pages=4)
    blocked = np.array(blocked_by(model, records))
    assert not blocked[:, :3].any()
    assert blocked[is_spam, 3].mean() > 0.5
    assert any("fewer than 4 pages" in caution for caution in model.manifest.cautions)


def normal_hosts(rng, count, one_page_share):
    """Return scores whose noise falls with the number of pages, and those numbers."""
    pages = np.where(rng.random(count) < one_page_share, 1, 12)
    return np.tanh(rng.normal(0, 1 / np.sqrt(pages))), pages


def thresholds_for(scores, pages):
    calibration = Calibration(np.zeros(len(pages), bool), np.arange(len(pages)), scores, scores)
    threshold = calibration.threshold(RATE)
    return threshold, few_pages.thresholds(calibration, pages, RATE, threshold)


@pytest.mark.parametrize("one_page_share", [0.02, 0.1, 0.25])
def test_noisier_small_hosts_keep_to_the_rate(one_page_share):
    rng, rates = np.random.default_rng(0), []
    first_pages, _ = normal_hosts(rng, 50_000, 1)
    for _ in range(20):
        threshold, by_pages = thresholds_for(*normal_hosts(rng, 3000, one_page_share))
        rates.append([(first_pages > each).mean() for each in (threshold, by_pages[0])])
    with_one_threshold, with_their_own = np.mean(rates, axis=0)
    assert with_their_own < RATE < with_one_threshold / 2


def test_a_crawl_of_small_hosts_needs_only_one_threshold():
    assert thresholds_for(*normal_hosts(np.random.default_rng(0), 3000, 0.9))[1] == ()


def test_the_page_count_chooses_the_threshold_though_no_tree_tests_it():
    forest = tree((1, 0.5, -1, 0.7))
    model = model_of(forest, ["page_count", "a"], few_page_thresholds=(1, 0.8, 0.6))
    values = np.array([[pages, 1] for pages in (0, 1, 2, 3, 4, 10**6)], np.float32)
    assert LabelRule(model).apply(values).labels.tolist() == [SUSPECT] * 3 + [SPAM] * 3
    with pytest.raises(BadModel, match="no page_count"):
        model_of(forest, ["b", "a"], few_page_thresholds=(1,))
