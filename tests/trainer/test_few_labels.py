"""Tables in which most hosts have no label."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from spamicity.registry import Registry
from tests.trainer.tables import noisy_table, write_csv
from trainer import coverage, unlabelled
from trainer.calibration import Calibration
from trainer.coverage import Coverage, with_unlabelled
from trainer.data import provenance, splits
from trainer.data.labelled import LabelSource, UnlabelledHosts
from trainer.measure.assessment import score_hosts
from trainer.settings import Settings
from trainer.training import train

QUICK = Settings(selector="none", max_fpr=0.01, jobs=1)


def labelled_only(table, rows, source=LabelSource.FILE):
    rest = table.take(splits.rest(rows, len(table.is_spam)))
    return replace(
        table.take(rows),
        sources=np.full(len(rows), source, np.int8),
        unlabelled=UnlabelledHosts(rest.features, rest.hosts, rest.terms),
    )


def by_score(table):
    return np.argsort(-table.features[:, :2].sum(axis=1))


@given(st.lists(st.booleans(), max_size=30), st.integers(0, 30))
def test_the_chance_of_normal_is_an_isotonic_fit_with_the_host_added_as_normal(is_spam, place):
    is_spam, scores = np.array(is_spam, bool), np.arange(len(is_spam), dtype=float)
    fit = IsotonicRegression(increasing=False).fit([*scores, place - 0.5], [*~is_spam, True])
    chance = unlabelled.chance_of_normal(np.array([place - 0.5]), scores, is_spam)
    assert chance == pytest.approx(fit.predict([place - 0.5]))


def simulated(spam_share, choose, rng):
    """Return the true rate and recall of a threshold from the labels that `choose` picks."""
    is_spam = rng.random(8000) < spam_share
    margins = rng.normal(4.5 * is_spam)
    known, answered, skewed = choose(margins + rng.normal(0, 0.3, 8000), is_spam, rng)
    scores = np.tanh(margins / 8)
    calibration = Calibration(is_spam & known, np.arange(8000), scores, scores)
    weighted = unlabelled.weighted(calibration, Coverage(known, answered, skewed=skewed), 0.002)
    cut, new = 8 * np.arctanh(weighted.threshold(0.002)), rng.normal(size=50_000)
    return (new > cut).mean(), (new + 4.5 > cut).mean()


def some(rows, count, rng):
    return np.isin(np.arange(len(rows)), rng.permutation(np.flatnonzero(rows))[:count])


def spread_answers(scores, is_spam, rng):
    known = some(scores > 2, 200, rng)
    return known, known, True


def random_answers(scores, is_spam, rng):
    known = some(np.isfinite(scores), 600, rng)
    return known, known, False


def spam_list(scores, is_spam, rng):
    return some(is_spam, 100, rng), np.zeros(8000, bool), True


def known_spam_and_easy_normal_hosts(scores, is_spam, rng):
    known = some(is_spam, 1000, rng) | some(~is_spam & (scores < 0.5), 600, rng)
    return known, known, True


def known_spam_and_all_but_the_hardest_normal_hosts(scores, is_spam, rng):
    known = some(is_spam, 1000, rng) | some(~is_spam & (scores < 1.6), 600, rng)
    return known, known, True


def a_few_known_hosts_of_each_class(scores, is_spam, rng):
    known = some(is_spam, 100, rng) | some(~is_spam, 100, rng)
    return known, known, True


def all_known_spam_among_a_sample(scores, is_spam, rng):
    known = some(is_spam, 150, rng) | some(~is_spam, 450, rng)
    return known, known, False


def equal_classes_at_random(scores, is_spam, rng):
    known = some(is_spam, 2000, rng) | some(~is_spam, 2000, rng)
    return known, known, True


@pytest.mark.parametrize(
    ("choose", "spam_share", "least_recall"),
    [
        (spread_answers, 0.02, 0.8),
        (spread_answers, 0.2, 0.4),
        (random_answers, 0.02, 0.3),
        (random_answers, 0.2, 0.3),
        (spam_list, 0.02, 0.1),
        (spam_list, 0.2, 0),
        (known_spam_and_easy_normal_hosts, 0.2, 0),
        (known_spam_and_all_but_the_hardest_normal_hosts, 0.02, 0),
        (a_few_known_hosts_of_each_class, 0.02, 0.1),
        (all_known_spam_among_a_sample, 0.02, 0.5),
        (equal_classes_at_random, 0.3, 0.8),
    ],
)
def test_four_thresholds_in_five_keep_the_rate(choose, spam_share, least_recall):
    rng = np.random.default_rng(0)
    rates, recalls = zip(*(simulated(spam_share, choose, rng) for _ in range(20)), strict=True)
    assert np.mean(np.array(rates) <= 0.002) >= 0.8
    assert np.mean(recalls) >= least_recall


def test_spam_far_above_every_normal_host_is_blocked_though_the_normal_answers_score_low():
    rng = np.random.default_rng(0)
    is_spam = rng.random(3000) < 0.08
    scores = np.tanh(np.where(is_spam, rng.normal(2.5, 0.7, 3000), rng.normal(-1.5, 0.3, 3000)))
    known = some(is_spam, 140, rng) | some(~is_spam, 60, rng)
    calibration = Calibration(is_spam & known, np.arange(3000), scores, scores)
    weighted = unlabelled.weighted(calibration, Coverage(known, known, skewed=True), 0.002)
    blocked = scores > weighted.threshold(0.002)
    assert (blocked[is_spam].mean() > 0.7, blocked[~is_spam].any()) == (True, False)


def test_a_random_sample_stands_for_the_crawl_and_hosts_chosen_by_score_do_not():
    table = noisy_table(3000)
    sample, chosen = (
        labelled_only(table, rows[:600]) for rows in (np.arange(3000), by_score(table))
    )
    hosts, of_sample = with_unlabelled(sample)
    assert (hosts is sample, of_sample.skewed, with_unlabelled(chosen)[1].skewed) == (
        True,
        False,
        True,
    )
    hosts, too_small = with_unlabelled(sample, normal_hosts_wanted=1000)
    assert (len(hosts.is_spam), too_small.skewed) == (3000, False)


def test_hosts_that_differ_only_in_their_terms_are_no_copies_and_no_sample():
    table = noisy_table(1200)
    terms = tuple(b"text: w%d %s" % (row, b"bet" if row < 300 else b"cat") for row in range(1200))
    table = replace(table, terms=terms, features=np.ones_like(table.features))
    assert len(np.unique(splits.groups(table))) == 1200
    assert with_unlabelled(labelled_only(table, np.arange(300)))[1].skewed


def test_a_large_crawl_is_sampled_and_its_labelled_normal_hosts_weigh_less(monkeypatch):
    monkeypatch.setattr(coverage, "MOST_UNLABELLED", 700)
    table = noisy_table(3000)
    hosts, covered = with_unlabelled(labelled_only(table, by_score(table)[:200]))
    scores = np.tanh(hosts.features[:, :2].sum(axis=1) / 8)
    calibration = Calibration(hosts.is_spam, np.arange(900), scores, scores)
    weights = unlabelled.weighted(calibration, covered, 0.002).weights
    assert (covered.unlabelled_weight, covered.unlabelled_hosts) == (4, 2800)
    assert set(weights[covered.labelled]) == {0, 0.25}


def test_five_listed_hosts_train_a_model_that_keeps_the_rate_and_claims_no_accuracy():
    table, new = (noisy_table(n, spam_share=0.02, shift=3, seed=n) for n in (1500, 10_000))
    listed = labelled_only(table, np.flatnonzero(table.is_spam)[:5], LabelSource.LIST)

    model = train(listed, QUICK)

    blocked = score_hosts(model, new, np.arange(10_000)).blocked
    assert blocked[~new.is_spam].mean() <= QUICK.max_fpr
    assert (model.manifest.validation, model.manifest.data.unlabelled_hosts) == (None, 1495)
    assert coverage.SKEWED_LABELS in model.manifest.cautions
    assert (provenance.unseen_by(model, table) == splits.is_reserved(table, 0.2)).all()


def test_the_commands_train_on_answers_pass_corrections_and_give_only_counts(cli, tmp_path):
    table = noisy_table(2000, spam_share=0.08, shift=3)
    lines = write_csv(tmp_path / "hosts.csv", table).read_text().splitlines()
    (tmp_path / "hosts.csv").write_text("".join(f"{line.rpartition(',')[0]}\n" for line in lines))
    rows = by_score(table)[:260]
    wrong = rows[table.is_spam[rows]][::3]
    answers = [(row, table.is_spam[row] and row not in wrong) for row in rows]
    inputs = (tmp_path / "hosts.csv", "--labels", tmp_path / "labels.csv")
    inputs += ("--registry", tmp_path / "models")
    options = ("--selector", "none", "--max-fpr", 0.01, "--jobs", 1)

    def run(command, answers, *more):
        words = (f"{table.hosts[row]},{'spam' if spam else 'normal'}\n" for row, spam in answers)
        (tmp_path / "labels.csv").write_text("host,label\n" + "".join(words))
        return cli(command, *inputs, *more)

    status, out, err = run("train", answers, *options)
    assert (status, "AUC" in out, "Unlabelled hosts blocked" in out) == (0, False, True)
    assert "to stand for the crawl" in err

    answers += [(row, True) for row in wrong]
    decision = json.loads(run("retrain", answers, *options, "--json").out)
    assert (decision["outcome"], decision["candidate_figures"]) == ("promoted", None), decision
    assert (
        Registry(tmp_path / "models").load().manifest.data.spam_hosts == table.is_spam[rows].sum()
    )

    result = json.loads(run("evaluate", answers, "--json", "--report", tmp_path / "r.html").out)
    assert (result["basis"], result["calibrated"], result["paper_rule"]) == ("held_out", None, None)
    assert result["skewed"]["spam_blocked"] > result["skewed"]["spam_hosts"] / 2
    assert "ROC curve" not in (tmp_path / "r.html").read_text()

    flipped = [(row, not table.is_spam[row]) for row in rows]
    assert "FAIL  relabelled" in run("retrain", flipped, *options).out
