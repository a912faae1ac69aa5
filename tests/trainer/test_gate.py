"""The gate's rules, with hand-made candidates whose quality is known."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from spamicity.model import TrainingData, drift
from spamicity.model.forest import Forest
from spamicity.registry import Registry
from tests.models import model_of, tree
from trainer import lifecycle
from trainer.coverage import Coverage
from trainer.data import provenance, splits
from trainer.data.labelled import LabelledHosts, UnlabelledHosts
from trainer.measure import evaluation
from trainer.retraining import model_checks
from trainer.retraining import run as retraining
from trainer.retraining.evidence import ModelEvidence, TableEvidence
from trainer.settings import Settings

CLUES = 24


def table_of(count):
    """Every column is an equally weak clue, so a model is as good as the columns that it uses."""
    rng = np.random.default_rng(0)
    is_spam = rng.random(count) < 0.2
    features = rng.normal(0.4 * is_spam[:, None], size=(count, CLUES)).astype(np.float32)
    hosts = tuple(f"site-{number}.example" for number in range(count))
    return LabelledHosts(tuple(f"f{n}" for n in range(CLUES)), features, is_spam, hosts)


TABLE = table_of(6000)


def made(table=TABLE, clues=CLUES, reserve=0.2, threshold=0.3, max_fpr=0.002, **manifest):
    """As `train` would return it: one stump for each of the first columns."""
    forest = Forest.concatenate([tree((column, 0.2, -1, 1)) for column in range(clues)])
    reserved = splits.is_reserved(table, reserve)
    scores = model_of(forest, table.names).ensemble.spamicity(table.features)
    spam, normal = int(table.is_spam.sum()), int((~table.is_spam).sum())
    model = model_of(
        forest,
        table.names,
        threshold=threshold,
        max_fpr=max_fpr,
        data=TrainingData(fingerprint="", spam_hosts=spam, normal_hosts=normal, reserve=reserve),
        validation=evaluation.figures(table.is_spam[reserved], scores[reserved], 1)
        if reserve
        else None,
        **manifest,
    )
    reference = drift.reference(model, table.features) | provenance.marks(table.take(~reserved))
    reference |= provenance.table_marks(table, Coverage.complete(table).answered, scores)
    return replace(model, reference=reference)


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path)


@pytest.fixture
def failures(registry, monkeypatch):
    """Put a candidate through the gate, and return the names of the checks that it failed."""

    def run(candidate, table=TABLE, **options):
        monkeypatch.setattr(retraining, "train", lambda *_: candidate)
        before = registry.pointer().current
        decision = retraining.retrain(table, registry, Settings(), **options)
        failed = [check.name for check in decision.checks if not check.passed]
        assert decision.outcome == ("refused" if failed else "promoted")
        assert registry.pointer().current == (before if failed else decision.candidate)
        return failed

    return run


def relabelled(is_spam):
    return replace(TABLE, is_spam=is_spam)


def test_an_empty_registry_takes_a_good_candidate_but_not_one_no_better_than_chance(failures):
    shuffled = relabelled(np.random.default_rng(0).permutation(TABLE.is_spam))
    assert failures(made(shuffled), shuffled) == ["better_than_chance"]
    assert failures(made()) == []


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ({}, []),
        ({"clues": 23, "median_threshold": 0.3}, []),
        ({"clues": 23}, ["recall"]),
        ({"clues": 10, "threshold": 0.6}, ["auc", "recall"]),
        ({"threshold": 0}, ["false_positives"]),
        ({"threshold": 1}, ["recall"]),
    ],
)
def test_a_candidate_that_is_worse_beyond_noise_is_refused(registry, failures, candidate, expected):
    registry.publish(made(threshold=0.28))
    assert failures(made(**{"threshold": 0.31} | candidate)) == expected


def test_a_current_model_that_blocks_nothing_is_no_standard_for_false_positives(registry, failures):
    registry.publish(made(threshold=1, max_fpr=0.05))
    assert failures(made(threshold=0)) == ["false_positives"]
    assert failures(made()) == []


def test_small_losses_do_not_add_up_until_the_better_model_is_long_gone(
    registry, failures, monkeypatch
):
    registry.publish(made(threshold=1))
    registry.publish(made(clues=12, threshold=1), promote=True)
    assert failures(made(clues=12, threshold=1)) == ["auc"]
    monkeypatch.setattr(retraining, "RECENT", timedelta(0))
    assert failures(made(clues=12, threshold=1)) == []


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (relabelled(np.random.default_rng(0).permutation(TABLE.is_spam)), "labels"),
        (relabelled(~TABLE.is_spam), "labels"),
        (TABLE.take(np.arange(4000)), "class_sizes"),
        (relabelled(np.zeros(6000, bool)), "relabelled"),
    ],
    ids=["shuffled", "flipped", "truncated", "one class"],
)
def test_a_broken_table_is_refused_before_training(registry, failures, table, cause, recorded):
    model = made()
    if not recorded:
        model = replace(model, manifest=model.manifest.model_copy(update={"validation": None}))
    registry.publish(model)
    assert cause in failures(None, table)


def test_small_losses_do_not_add_up_across_months_and_prunes(registry, failures, monkeypatch):
    monkeypatch.setattr(retraining, "RECENT", timedelta(0))
    assert failures(made(threshold=1)) == []
    outcomes = []
    for clues in range(CLUES - 1, 11, -1):
        outcomes.append(failures(made(clues=clues, threshold=1)))
        lifecycle.prune(registry, keep=0)
    assert (outcomes[0], outcomes[-1]) == ([], ["auc"])
    reserved = splits.is_reserved(TABLE, 0.2)
    is_spam = TABLE.is_spam[reserved]
    first, last = (
        evaluation.auc(is_spam, model.ensemble.spamicity(TABLE.features[reserved])).value
        for model in (made(), registry.load())
    )
    assert first - last < 0.02

    registry.publish(made(clues=12, threshold=1), promote=True)  # An operator sets a new standard.
    assert failures(made(clues=12, threshold=1)) == []


def test_losses_of_recall_do_not_add_up(failures):
    candidates = (made(threshold=each, median_threshold=each - 0.1) for each in (0.2, 0.3, 0.4))
    assert list(map(failures, candidates)) == [[], [], ["recall"]]


@pytest.mark.parametrize(("more", "passes"), [(5, True), (6, False)])
def test_a_few_more_false_positives_are_judged_as_an_exact_sign_test_would(more, passes):
    reserved, models = splits.is_reserved(TABLE, 0.2), [made(threshold=1)]
    data = TableEvidence(TABLE, splits.groups(TABLE), Coverage.complete(TABLE), reserved, models)
    is_normal = ~TABLE.is_spam[reserved]
    candidate = replace(data.current, blocked=is_normal & (is_normal.cumsum() <= more))
    evidence = ModelEvidence(data, candidate, [data.current])
    assert model_checks.false_positives(evidence).passed == passes


def test_models_from_before_a_change_of_max_fpr_are_no_standard_for_blocking(registry, failures):
    registry.publish(made(threshold=0.3, max_fpr=0.01))
    registry.publish(made(threshold=0, max_fpr=0.2), promote=True)
    assert failures(made(threshold=0, max_fpr=0.2)) == []


def test_too_few_reserved_hosts_are_refused(failures):
    assert failures(None, table_of(200)) == ["reserved_hosts"]


@pytest.mark.filterwarnings("error")
def test_a_candidate_that_reserves_nothing_is_refused(registry):
    registry.publish(made())
    assert retraining.retrain(TABLE, registry, Settings(reserve=0)).reason.startswith(
        "reserved_hosts"
    )


def test_features_of_another_set_cannot_be_compared(registry, failures):
    registry.publish(made(feature_set="crawl-1"))
    assert failures(None, replace(TABLE, feature_set="crawl-2")) == ["comparable"]


def test_models_are_compared_only_on_hosts_that_neither_was_trained_on(registry, monkeypatch):
    registry.publish(made(reserve=0.1))
    monkeypatch.setattr(retraining, "train", lambda *_: made())
    figures = retraining.retrain(TABLE, registry, Settings()).current_figures
    assert figures.spam_hosts + figures.normal_hosts == splits.is_reserved(TABLE, 0.1).sum()


def test_a_current_model_that_reserved_nothing_is_compared_on_new_hosts_only(registry, failures):
    old = TABLE.take(np.arange(3000))
    registry.publish(made(old, reserve=0))
    assert failures(None, old) == ["reserved_hosts"]
    assert failures(made()) == []


def test_a_new_column_takes_a_flag_and_a_lost_one_cannot_be_compared(registry, failures):
    narrow = replace(TABLE, names=TABLE.names[:-1], features=TABLE.features[:, :-1])
    registry.publish(made(narrow, clues=23, threshold=0.28))
    assert failures(made(median_threshold=0.2)) == ["features"]
    assert failures(made(median_threshold=0.2), allow_new_features=True) == []
    assert failures(None, narrow) == ["comparable"]


def test_tonights_job_does_not_undo_a_rollback(registry, failures):
    registry.publish(made(seed=1))
    assert failures(made(seed=2)) == []
    registry.rollback()
    lifecycle.prune(registry, keep=0)
    assert failures(made(seed=2)) == ["rollback"]
    assert failures(made(seed=3)) == []


def test_a_near_copy_does_not_block_again_the_hosts_that_a_rollback_freed(registry, failures):
    registry.publish(made(threshold=0.3, max_fpr=0.2))
    assert failures(made(threshold=0.2, max_fpr=0.2)) == []
    registry.rollback()
    assert failures(made(threshold=0.2, max_fpr=0.2, seed=1)) == ["freed_hosts"]
    assert failures(made(threshold=0.3, max_fpr=0.2, seed=1)) == []


@pytest.mark.parametrize("factor", [0.001, 1000, np.nan])
def test_a_column_in_another_unit_or_emptied_is_named(registry, factor):
    registry.publish(made())
    features = TABLE.features.copy()
    features[:, 7] *= factor
    reason = retraining.retrain(replace(TABLE, features=features), registry, Settings()).reason
    assert reason.startswith("columns: 'f7'")


def test_a_column_that_shrinks_a_little_each_night_is_refused_however_old_the_baseline(
    registry, failures, monkeypatch
):
    monkeypatch.setattr(retraining, "RECENT", timedelta(0))
    outcomes = []
    for night in range(6):
        features = TABLE.features.copy()
        features[:, 7] *= 0.85**night
        table = replace(TABLE, features=features)
        outcomes.append(failures(made(table, threshold=1, seed=night), table))
        lifecycle.prune(registry, keep=0)
    assert outcomes[:3] == [[]] * 3
    assert outcomes[4:] == [["columns"]] * 2


@pytest.mark.parametrize(
    ("current", "candidate", "expected"),
    [(0.002, 0.016, ["max_fpr"]), (0.002, None, ["max_fpr"]), (0.002, 0.001, []), (None, 0.01, [])],
)
def test_a_looser_rate_is_refused(registry, failures, current, candidate, expected):
    registry.publish(made(max_fpr=current))
    assert failures(made(max_fpr=candidate, seed=1)) == expected


def test_a_rate_that_the_reserved_hosts_contradict_is_refused(failures):
    model = made()
    blocks_many = evaluation.figures(TABLE.is_spam, model.ensemble.spamicity(TABLE.features), 0)
    manifest = model.manifest.model_copy(update={"validation": blocks_many})
    assert failures(replace(model, manifest=manifest)) == ["max_fpr"]


def test_a_third_of_the_recall_may_go_only_within_the_noise_of_the_threshold(registry, failures):
    registry.publish(made(threshold=0.2))
    assert failures(made(threshold=0.3, median_threshold=0.29)) == ["recall"]
    assert failures(made(threshold=0.3, median_threshold=0.2)) == []


def normal_rows_by_score():
    scores = made().ensemble.spamicity(TABLE.features)
    by_score = np.argsort(-scores, kind="stable")
    return by_score[~TABLE.is_spam[by_score]]


def without(rows):
    return TABLE.take(splits.rest(rows, len(TABLE.is_spam)))


@pytest.mark.parametrize("count", [4, 227])
def test_a_table_that_lost_its_highest_scoring_normal_hosts_is_refused(registry, failures, count):
    registry.publish(made())
    gone = normal_rows_by_score()[:count]
    assert failures(None, without(gone)) == ["departed_hosts"]
    unlabelled = UnlabelledHosts(TABLE.features[gone], TABLE.take(gone).hosts)
    assert "departed_hosts" in failures(None, replace(without(gone), unlabelled=unlabelled))


def test_high_scoring_hosts_cannot_leave_one_each_night(failures):
    tables = [without(normal_rows_by_score()[:night]) for night in range(4)]
    assert [failures(made(table), table) for table in tables] == [[], [], [], ["departed_hosts"]]


@pytest.mark.parametrize("seed", range(3))
def test_hosts_may_leave_at_random(registry, failures, seed):
    registry.publish(made())
    table = without(np.random.default_rng(seed).permutation(6000)[:900])
    assert failures(made(table), table) == []


def test_without_names_a_table_whose_features_have_changed_cannot_be_compared(registry, failures):
    nameless = replace(TABLE, hosts=None)
    registry.publish(made(nameless))
    assert failures(made(nameless, seed=1), nameless) == []
    crawled_again = replace(nameless, features=TABLE.features * np.float32(1.0001))
    assert failures(None, crawled_again) == ["comparable"]


@pytest.mark.parametrize("were_wrongly", ["normal", "spam"])
def test_sixty_corrections_merged_by_hand_pass(registry, failures, were_wrongly):
    right = TABLE.take(~TABLE.is_spam | (TABLE.is_spam.cumsum() <= 200))
    wrong = right.is_spam.copy()
    wrong[np.flatnonzero(right.is_spam == (were_wrongly == "normal"))[:60]] ^= True
    registry.publish(made(replace(right, is_spam=wrong)))
    assert failures(made(right), right) == []


def test_the_top_hosts_may_turn_spam_if_a_later_label_says_so_but_not_in_any_number(
    registry, failures
):
    def as_corrections(table):
        return replace(table, corrected=table.is_spam != TABLE.is_spam)

    registry.publish(made())
    assert failures(None, turning_spam(60)) == ["relabelled"]
    assert "relabelled" in failures(None, as_corrections(turning_spam(600)))
    assert failures(made(turning_spam(60)), as_corrections(turning_spam(60))) == []


def turning_spam(count):
    """The normal hosts that look most like spam, as an export of the filter's verdicts has it."""
    is_spam = TABLE.is_spam.copy()
    is_spam[normal_rows_by_score()[:count]] = True
    return relabelled(is_spam)


@pytest.mark.parametrize(
    ("nightly", "cause"),
    [
        (lambda night: turning_spam(10 * night), "relabelled"),
        (lambda night: TABLE.take(np.arange(6000 - 800 * night)), "class_sizes"),
    ],
    ids=["relabelled", "truncated"],
)
def test_a_table_cannot_decay_a_little_each_night(registry, failures, nightly, cause):
    tables = list(map(nightly, range(3)))
    assert [failures(made(table), table) for table in tables] == [[], [], [cause]]
    registry.publish(made(tables[-1]), promote=True)  # An operator sets a new standard.
    assert failures(made(tables[-1]), tables[-1]) == []


def test_a_column_that_gives_away_the_label_is_a_refusal_and_no_failure(registry):
    leaky = replace(TABLE, features=np.column_stack([TABLE.features[:, 1:], TABLE.is_spam]))
    assert (
        "table: column 'f23' gives away" in retraining.retrain(leaky, registry, Settings()).reason
    )


def test_a_bad_current_model_is_replaced_after_a_comparison_with_the_last_good(
    registry, failures, tmp_path
):
    registry.publish(made(threshold=1))
    bad = registry.publish(made(seed=1), promote=True).manifest.version
    (tmp_path / "versions" / bad / "arrays.npz").write_bytes(b"")
    assert failures(made(clues=10, threshold=1)) == ["auc"]
    assert failures(made(threshold=1)) == []


def test_a_model_promoted_during_training_is_not_overwritten(registry, monkeypatch):
    registry.publish(made())

    def train_slowly(*_):
        registry.publish(made(seed=1), promote=True)
        return made(seed=2)

    monkeypatch.setattr(retraining, "train", train_slowly)
    assert retraining.retrain(TABLE, registry, Settings()).reason.startswith("still_current")
    assert registry.load().manifest.seed == 1
