from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import spamicity
from spamicity.explain import reasons
from spamicity.model.labels import LabelRule
from spamicity.records.json_record import encode_record
from spamicity.registry import Registry
from spamicity.verdicts import SPAM, SUSPECT
from tests.kafka.clients import Record
from tests.models import model_of, tree
from tests.stream.test_judge import Bench
from tests.trainer.tables import noisy_table
from trainer import ICFSUSClassifier
from trainer.boosting import planning
from trainer.data.synthetic import synthetic_hosts
from trainer.fitting import fit
from trainer.retraining.run import retrain
from trainer.settings import Settings
from trainer.terms import stacking
from trainer.terms.linear import learn_weights, ridge
from trainer.terms.matrix import TermMatrix
from trainer.training import train

QUICK = Settings(selector="none", max_fpr=0.02, jobs=1)


def noise(rng, field, count=60):
    return b" ".join([field, *(b"%d" % token for token in rng.choice(3000, count, False))])


def with_noise_terms(table, seed=0):
    rng = np.random.default_rng(seed)
    return replace(table, terms=tuple(noise(rng, b"text:") for _ in table.is_spam))


def with_made_up_terms(count, seed):
    """Only the terms tell spam from normal hosts."""
    table = synthetic_hosts(count, seed, terms=True)
    return replace(table, features=np.random.default_rng(seed).permutation(table.features))


def auc_on(table, ensemble):
    return roc_auc_score(table.is_spam, ensemble.spamicity(table.features, table.terms))


def fitted(table, settings=QUICK):
    return fit(table, np.arange(len(table.is_spam)), settings)


@pytest.fixture(scope="module")
def model_of_words():
    return train(with_made_up_terms(800, 0), replace(QUICK, reserve=0))


def test_the_matrix_times_the_weights_is_what_scoring_computes():
    table = synthetic_hosts(600, 0, terms=True)
    terms = [b"text: once", b"", *table.terms[2:]]
    matrix = TermMatrix.of(terms)
    weights = learn_weights(matrix, table.is_spam)
    products = matrix.values @ weights.weights_of(matrix.keys)
    assert products == pytest.approx(weights.margins(terms), abs=1e-5)
    assert matrix.values[[0, 1]].nnz == 0


def test_a_trained_model_finds_spam_by_its_words_and_names_them(model_of_words):
    model, new = model_of_words, with_made_up_terms(1000, 1)
    assert auc_on(new, model.ensemble) > 0.93
    values = new.features[:1, model.used_columns]
    (found,) = reasons(model, values, [b"text: garden casino link: farm-1.example"])
    towards_spam = {reason.feature for reason in found if reason.contribution > 0}
    assert {"text: casino", "link: farm-1.example"} <= towards_spam


def test_a_host_in_an_unknown_language_is_only_suspect(model_of_words, tmp_path):
    model = Registry(tmp_path).publish(model_of_words)
    spam = b"text: bonus casino cheap discount jackpot loans pills poker link: farm-1.example"
    terms = [spam, spam + noise(np.random.default_rng(0), b" head:", 20)]
    values = synthetic_hosts(2, 0).features[:, model.used_columns]
    spamicity, labels, *_ = LabelRule(Registry(tmp_path).load()).apply(values, terms)
    assert (spamicity > model.manifest.threshold).all()
    assert labels.tolist() == [SPAM, SUSPECT]


def test_the_service_shadows_and_reloads_a_model_with_terms(model_of_words, tmp_path):
    new, registry = with_made_up_terms(600, 1), Registry(tmp_path)
    records = [
        Record(None, encode_record(host, new.names, row, texts={"terms": terms.decode()}))
        for host, row, terms in zip(new.hosts, new.features, new.terms, strict=True)
    ]
    model = model_of_words
    expected = LabelRule(model).apply(new.features[:, model.used_columns], new.terms)
    registry.publish(model_of(tree((0, 0, -1, -1)), new.names))
    version = registry.publish(model).manifest.version
    registry.set_shadow(version)
    service = Bench(registry)

    assert {verdict.label for verdict in service.judge(records[:200])} == {"normal"}
    shadowed = service.value("shadow_verdicts_total", label="spam")
    assert shadowed == (expected.labels[:200] == SPAM).sum() > 0

    registry.promote(version)
    service.models.refresh()
    scores = [verdict.spamicity for verdict in service.judge(records)]
    assert scores == pytest.approx(expected.spamicity, abs=1e-3)
    assert service.models.current.drift.indexes().features["terms"] < 0.1


def test_the_gate_refuses_a_table_in_which_half_of_the_hosts_have_lost_their_words(tmp_path):
    table, registry = synthetic_hosts(1500, 0, terms=True), Registry(tmp_path)
    registry.publish(train(table, QUICK))
    terms = [text.split(b" text:")[0] if row % 2 else text for row, text in enumerate(table.terms)]
    decision = retrain(replace(table, terms=tuple(terms)), registry, QUICK)
    assert decision.reason.startswith("columns: 'terms'")
    assert retrain(table, registry, QUICK).outcome == "promoted"


def test_terms_that_can_only_be_memorised_do_not_reach_the_out_of_fold_scores():
    table = with_noise_terms(noisy_table(600, shift=0))
    result = fitted(table)
    memorised = learn_weights(TermMatrix.of(table.terms), table.is_spam).margins(table.terms)
    assert roc_auc_score(table.is_spam, memorised) > 0.99
    assert roc_auc_score(table.is_spam, result.calibration.out_of_fold) < 0.6


def test_useless_terms_cost_the_trees_almost_nothing_and_the_rate_holds():
    table, new = noisy_table(600), with_noise_terms(noisy_table(3000, seed=1), 1)
    result = fitted(with_noise_terms(table))
    assert auc_on(new, result.ensemble) > auc_on(new, fitted(table).ensemble) - 0.01
    scores = result.ensemble.spamicity(new.features, new.terms)
    assert (scores[~new.is_spam] > result.calibration.threshold(0.02)).mean() < 0.02


@pytest.mark.slow
def test_useless_markup_does_not_hide_the_words():
    def padded(table):
        rng = np.random.default_rng(len(table.terms))
        terms = (text + noise(rng, b" markup:", 500) for text in table.terms)
        return replace(table, terms=tuple(terms))

    table, new = with_made_up_terms(800, 0), with_made_up_terms(1000, 1)
    clean = auc_on(new, fitted(table).ensemble)
    assert auc_on(padded(new), fitted(padded(table)).ensemble) > clean - 0.03


def test_a_large_table_learns_its_terms_from_a_sample_that_keeps_the_spam(monkeypatch):
    monkeypatch.setattr(stacking, "MOST_HOSTS", 300)
    table = with_made_up_terms(800, 0)
    learner = stacking.TermLearner.of(table.terms, table.is_spam, np.random.default_rng(0))
    assert (len(learner.rows), learner.is_spam.sum()) == (300, table.is_spam.sum())
    assert auc_on(with_made_up_terms(1000, 1), fitted(table).ensemble) > 0.9


def test_two_spam_hosts_are_enough():
    table = synthetic_hosts(300, 0, terms=True)
    table = table.take(~table.is_spam | (table.is_spam.cumsum() <= 2))
    assert auc_on(synthetic_hosts(1000, 1, terms=True), fitted(table).ensemble) > 0.6


@pytest.mark.parametrize("text", [b"", b"text:", b"text: only%d"])
def test_terms_with_nothing_in_common_give_a_model_that_needs_none(text, monkeypatch):
    # Only a table without terms gets the model on ranks, so compare the boosted trees.
    monkeypatch.setattr(planning, "rank_trees", lambda *_: None)
    table = noisy_table(200)
    terms = tuple(text.replace(b"%d", b"%d" % row) for row in range(200))
    ensemble = fitted(replace(table, terms=terms)).ensemble
    assert ensemble.term_weights is None
    new = noisy_table(seed=1)
    assert auc_on(new, ensemble) == pytest.approx(auc_on(new, fitted(table).ensemble), abs=1e-3)


def test_the_papers_recipe_leaves_terms_out_and_says_so():
    table, paper = synthetic_hosts(300, 0, terms=True), replace(QUICK, recipe="paper")
    result, plain = fitted(table, paper), fitted(replace(table, terms=None), paper)
    np.testing.assert_equal(result.ensemble.forest.arrays(), plain.ensemble.forest.arrays())
    assert result.ensemble.term_weights is None
    assert "does not read the column 'terms'" in result.plan.cautions[0]


def test_the_estimator_reads_a_frames_terms_and_agrees_with_the_published_model(tmp_path):
    table = synthetic_hosts(600, 0, terms=True)
    frame = pd.DataFrame(table.features, columns=table.names)
    frame = frame.assign(terms=[text.decode() for text in table.terms], title="Home")
    classifier = ICFSUSClassifier(selector="none", max_fpr=0.02).fit(frame, table.is_spam)
    assert classifier.publish(tmp_path).uses_terms

    frame.loc[:99, "terms"] = None
    outcomes = spamicity.load(tmp_path).score_table(table.names, frame, table.hosts)
    blocked = [getattr(outcome, "label", None) == "spam" for outcome in outcomes]
    assert classifier.predict(frame).tolist() == blocked
    assert not any(blocked[:100])
    assert sum(blocked) > 30
    with pytest.raises(ValueError, match="'terms' column"):
        classifier.predict(frame.drop(columns="terms"))


@pytest.mark.parametrize("columns", [30, 900])
def test_ridge_gives_scikit_learns_weights(columns):
    rng = np.random.default_rng(0)
    rows = csr_array((rng.random((200, columns)) < 0.1).astype(np.float32))
    targets = (rng.random(200) < 0.2).astype(np.float32)
    expected = Ridge(2, solver="sparse_cg", tol=0.01, max_iter=40).fit(rows, targets).coef_
    assert ridge(rows, targets, 2) == pytest.approx(expected, abs=1e-4)
