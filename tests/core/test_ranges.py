from dataclasses import replace

import numpy as np
import pytest

from spamicity import BadModel, Scorer
from spamicity.model import ranges
from spamicity.model.forest import Forest
from tests.models import model_of, tree
from trainer.data import splits
from trainer.data.reading import read_labelled


def scorer_trained_on(features):
    names = [f"f{column}" for column in range(features.shape[1])]
    forest = Forest.concatenate([tree((column, 0, -1, 1)) for column in range(len(names))])
    model = model_of(forest, names)
    return Scorer(replace(model, reference=ranges.reference(model, features)))


def outcomes(scorer, rows):
    return scorer.judge_table(scorer.model.manifest.features, rows).outcomes


def share_rejected(scorer, rows):
    return 1 - scorer.judge_table(scorer.model.manifest.features, rows).scored.mean()


TRAINING = np.random.default_rng(0).lognormal(size=(500, 12)).astype(np.float32) / 4 + range(1, 13)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows * 100, "far larger"),
        (lambda rows: rows / 100, "far smaller"),
        (lambda rows: rows * ([100] * 4 + [1] * 8), "4 of 12 features"),
        (lambda rows: rows * 0, "every feature is 0"),
        (lambda rows: rows * 0 + 5, "every feature is 5"),
    ],
)
def test_a_record_unlike_training_gets_no_verdict(change, cause):
    for outcome in outcomes(scorer_trained_on(TRAINING), change(TRAINING[:20])):
        assert outcome.reason == "out_of_range"
        assert cause in outcome.detail


def test_one_extreme_value_and_many_zeros_are_ordinary():
    rows = TRAINING * ([1e9] + [0] * 8 + [1] * 3)
    assert share_rejected(scorer_trained_on(TRAINING), rows) == 0


def test_constant_rows_are_ordinary_where_training_had_them():
    training = np.vstack([TRAINING, np.zeros((5, 12))])
    assert share_rejected(scorer_trained_on(training), np.zeros((1, 12))) == 0


def test_ranges_that_do_not_fit_the_trees_are_refused():
    reference = scorer_trained_on(TRAINING).model.reference
    with pytest.raises(BadModel, match="ranges"):
        Scorer(replace(scorer_trained_on(TRAINING[:, :5]).model, reference=reference))


@pytest.mark.parametrize("name", ["content.arff", "joined.csv"])
@pytest.mark.parametrize("share", [0.02, 0.06, 0.25, 0.8])
def test_real_held_out_hosts_pass_and_a_slip_of_units_does_not(real_data, name, share):
    table = read_labelled([real_data / "uk2007" / name])
    groups, clean, slipped = splits.groups(table), [], []
    for seed in range(100, 110):
        is_training = np.random.default_rng(seed).random(groups.max() + 1)[groups] < share
        scorer = scorer_trained_on(table.features[is_training])
        clean.append(share_rejected(scorer, table.features[~is_training]))
        slipped.append(share_rejected(scorer, 100 * table.features[~is_training][:200]))
    assert np.mean(clean) < 0.001
    assert np.mean(slipped) > 0.97
