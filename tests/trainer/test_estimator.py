import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import spamicity
from tests.trainer.tables import noisy_table
from trainer import ICFSUSClassifier
from trainer.boosting import planning
from trainer.data.synthetic import synthetic_hosts
from trainer.settings import Settings
from trainer.training import train

QUICK = {"generations": 1, "max_fpr": 0.05}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [pytest.param({}, marks=pytest.mark.slow), {"selector": "none", "threshold": 0.1}],
    ids=["defaults", "quick"],
)
def test_the_estimator_passes_scikit_learns_checks(options, monkeypatch):
    # The checks train about a hundred models, and ask nothing of their size.
    for name in ("SLOW_LEARNING", "FAST_LEARNING"):
        monkeypatch.setattr(planning, name, replace(getattr(planning, name), sets=6))
    results = check_estimator(ICFSUSClassifier(**options))
    assert sum(result["status"] == "passed" for result in results) > 45


def test_it_works_in_a_cross_validated_pipeline():
    table = noisy_table(300)
    pipeline = make_pipeline(SimpleImputer(), ICFSUSClassifier(**QUICK))
    assert (
        cross_val_score(pipeline, table.features, table.is_spam, cv=2, scoring="roc_auc").min()
        > 0.85
    )


def test_a_data_frame_gives_the_commands_model_and_once_published_the_same_labels(tmp_path):
    table = noisy_table(300)
    frame = pd.DataFrame(table.features, columns=table.names)
    labels = pd.Series(table.is_spam).map({True: "spam", False: "normal"})
    classifier = ICFSUSClassifier(**QUICK, reserve=0.2).fit(frame, labels, hosts=table.hosts)
    commands = train(table, Settings(**QUICK))
    assert (classifier.spamicity(frame) == commands.ensemble.spamicity(table.features)).all()
    assert classifier.threshold_ == commands.manifest.threshold

    classifier.publish(tmp_path)
    records = [{"host": "a.example", "features": row} for row in frame.to_dict("records")]
    blocked = [verdict.label == "spam" for verdict in spamicity.load(tmp_path).score(records)]
    assert blocked == (classifier.predict(frame) == "spam").tolist()
    assert blocked == (classifier.predict_proba(frame)[:, 1] > 0.5).tolist()


@pytest.mark.parametrize(("spam", "normal"), [("Spam", "normal"), ("spam", "valid"), ("1", "0")])
def test_the_spam_label_is_known_however_it_sorts(tmp_path, spam, normal):
    table = noisy_table(300)
    plain = ICFSUSClassifier(**QUICK).fit(table.features, table.is_spam)
    labels = np.where(table.is_spam, spam, normal)
    worded = ICFSUSClassifier(**QUICK).fit(table.features, labels)
    blocked = plain.predict(table.features)
    assert ((worded.predict(table.features) == spam) == blocked).all()
    likeliest = worded.classes_[worded.predict_proba(table.features).argmax(axis=1)]
    assert ((likeliest == spam) == blocked).all()
    assert get_scorer("roc_auc")(worded, table.features, labels) > 0.9
    assert worded.publish(tmp_path).manifest.data.spam_hosts == table.is_spam.sum()


def test_a_model_that_had_to_guess_which_label_is_spam_is_not_published(tmp_path):
    table = noisy_table(300)
    guessed = ICFSUSClassifier(**QUICK).fit(table.features, np.where(table.is_spam, "bad", "good"))
    with pytest.raises(ValueError, match="'good' was taken for spam"):
        guessed.publish(tmp_path)


def test_ids_and_assessments_never_become_features():
    table = noisy_table(300)
    frame = pd.DataFrame(table.features, columns=table.names)
    wider = pd.concat([pd.DataFrame({"hostid": range(300)}), frame], axis=1)
    wider["assessmentscore"] = table.is_spam
    with pytest.warns(UserWarning, match="left out.*hostid.*assessmentscore"):
        classifier = ICFSUSClassifier(**QUICK).fit(wider, table.is_spam)
    plain = ICFSUSClassifier(**QUICK).fit(frame, table.is_spam)
    assert (classifier.spamicity(wider) == plain.spamicity(frame)).all()


def test_a_missing_host_is_named():
    with pytest.raises(ValueError, match='hosts: "host" is missing'):
        ICFSUSClassifier().fit(np.eye(4), [0, 0, 1, 1], hosts=["a.uk", np.nan, "b.uk", "c.uk"])


def test_a_giveaway_column_and_too_few_normal_hosts_are_warnings():
    table = noisy_table(100)
    table.features[:, 5] = table.is_spam
    with pytest.warns(UserWarning, match="'x5' gives away|too few normal hosts") as warnings:
        ICFSUSClassifier(selector="none").fit(table.features, table.is_spam)
    assert len(warnings) == 2


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["words", "Words"], "several columns"),
        ([f"f{n}" for n in range(10_001)], "limit of 10,000"),
    ],
)
def test_columns_that_no_record_could_supply_are_refused(names, cause):
    frame = pd.DataFrame(0.0, index=range(4), columns=names)
    with pytest.raises(ValueError, match=cause):
        ICFSUSClassifier().fit(frame, [0, 0, 1, 1])


def test_importing_trainer_loads_no_scikit_learn():
    check = "import sys, trainer; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("damage", ["gap", "scale"])
def test_a_host_that_the_service_would_not_block_is_not_predicted_spam(damage):
    table = synthetic_hosts(500, 0)
    classifier = ICFSUSClassifier(selector="none", max_fpr=0.05).fit(table.features, table.is_spam)
    hosts = table.features[classifier.predict(table.features)]
    if damage == "gap":
        hosts[:, -1] = np.nan
    else:
        hosts *= 1000
    assert (classifier.spamicity(hosts) > classifier.threshold_).any()
    assert not classifier.predict(hosts).any()
    assert (classifier.decision_function(hosts) <= 0).all()
    assert (classifier.predict_proba(hosts).argmax(axis=1) == 0).all()
