"""The gate's checks of a new table.

Most compare it with each earlier table, so that it cannot decay a little every night.
"""

import math

import numpy as np
from scipy.stats import hypergeom

from spamicity.columns import ABSENT, positions, select
from spamicity.kernels import Bools
from spamicity.model import Estimate, Model, drift
from trainer.coverage import Coverage
from trainer.data import provenance
from trainer.measure.assessment import ScoredTable
from trainer.retraining.evidence import NOISE, Finding, TableEvidence

MOST_CLASS_LOSS = 0.2
MOST_REJECTED = 0.2
MIN_SPAM_HOSTS, MIN_SPAM_HOSTS_AMONG_UNLABELLED = 15, 5
MIN_NORMAL_HOSTS = 100
LEAST_SUSPECT_AUC_DROP = 0.05

MOST_CORRECTIONS, MOST_CORRECTED_SHARE = 100, 0.05
MOST_SPAM_CLEARED = 0.5
FEWEST_COPIED_VERDICTS, COPIED_OVERLAP = 11, 0.9

TOP_HOSTS = (5, 10, 20, 50, 100, 200, 500)
FEWEST_DEPARTED, LEAST_DEPARTED_SHARE, DEPARTED_BY_CHANCE = 3, 0.3, 0.001

MOST_DRIFT = 0.25
_DRIFT_BY_CHANCE = 40
"""Two samples of one distribution seldom differ by this index times (1/hosts + 1/hosts)."""

_IF_MEANT = "if the table is right, use `spamicity train --promote`"


def class_sizes(evidence: TableEvidence) -> Finding | None:
    """Refuse a table that has lost much of a class. A changed label is no loss."""
    table, kept = evidence.table, 1 - MOST_CLASS_LOSS
    spam, normal = table.is_spam.sum(), (evidence.coverage.labelled & ~table.is_spam).sum()
    detail = f"{spam:,} spam and {normal:,} normal hosts"
    for model, changed in zip(evidence.earlier, evidence.changed_labels, strict=True):
        before = model.manifest.data
        if before is None:
            continue
        corrected = (changed | _corrected(evidence)).sum()
        sizes = [(spam + corrected, before.spam_hosts), (normal + corrected, before.normal_hosts)]
        if any(now < kept * then for now, then in sizes):
            detail += f", against {before.spam_hosts:,} and {before.normal_hosts:,} before"
            return Finding(False, f"{detail}; the file may be cut short; {_IF_MEANT}")
        hosts = spam + normal + len(table.unlabelled or ())
        hosts_before = before.spam_hosts + before.normal_hosts + before.unlabelled_hosts
        if hosts < kept * hosts_before:
            detail = f"{hosts:,} hosts, against {hosts_before:,} before"
            return Finding(False, f"{detail}; the file may be cut short; {_IF_MEANT}")
    return Finding(True, detail) if evidence.earlier else None


def comparable(evidence: TableEvidence) -> Finding | None:
    """Refuse a table on which the current model cannot be measured."""
    if evidence.current is None:
        return None
    obstacle = obstacle_to(evidence.current, evidence)
    if obstacle:
        return Finding(False, f"{obstacle}, so no fair comparison is possible; {_IF_MEANT}")
    return Finding(True, "the current model can score this table")


def reserved_hosts(evidence: TableEvidence) -> Finding:
    """Refuse a table with too few held-out hosts to tell two models apart."""
    is_spam, which = evidence.table.is_spam[evidence.reserved], "the candidate's"
    if evidence.current:
        is_spam, which = is_spam[evidence.current.held_out], "both models'"
    detail = (
        f"{is_spam.sum():,} spam and {(~is_spam).sum():,} other hosts"
        f" are held out of {which} training"
    )
    if enough_hosts(is_spam, evidence.coverage):
        return Finding(True, detail)
    return Finding(
        False,
        f"{detail}, too few to tell: it takes {_fewest_spam(evidence.coverage)} and"
        f" {MIN_NORMAL_HOSTS}; label more hosts, or train each model with a larger --reserve",
    )


def labels(evidence: TableEvidence) -> Finding | None:
    """Refuse labels that the current model ranks much worse than those it was measured on."""
    current = evidence.current
    if current is None or evidence.coverage.skewed:
        return None
    rows, changed = current.held_out & current.coverage.labelled, evidence.changed_labels[0]
    if not _too_many_changes(evidence):
        rows &= ~changed[evidence.reserved]  # A model is bound to get corrected hosts wrong.
    if not current.has_both_classes(rows):
        return None
    now, validation = current.figures(rows).auc, current.model.manifest.validation
    detail = f"the current model's AUC on these labels is {now.value:.3f}"
    passed = now.low > 0.5 or (now.high > 0.5 and bool(current.model.manifest.skewed_validation))
    if validation:
        noise = NOISE * math.hypot(_error_of(now), _error_of(validation.auc))
        passed = validation.auc.value - now.value <= max(noise, LEAST_SUSPECT_AUC_DROP)
        detail += f", against {validation.auc.value:.3f} when it was trained"
    if not passed:
        detail += f"; the labels or features may be shuffled, flipped or broken; {_IF_MEANT}"
    return Finding(passed, detail)


def relabelled(evidence: TableEvidence) -> Finding | None:
    """Pass a person's corrections, but not wholesale changes or the filter's own verdicts."""
    if not evidence.earlier:
        return None
    count = evidence.changed_labels[0].sum()
    if _too_many_changes(evidence):
        detail = f"{count:,} hosts have changed label, too many for corrections; {_IF_MEANT}"
        return Finding(False, detail)
    for model, changed in zip(evidence.earlier, evidence.changed_labels, strict=True):
        turned_spam = changed & evidence.table.is_spam & ~_corrected(evidence)
        if _copies_verdicts(evidence, model, turned_spam):
            return Finding(
                False,
                f"the {turned_spam.sum():,} normal hosts that are now spam are those that"
                f" {model.manifest.version} scores highest, so its verdicts may have got into the"
                " labels; if they are corrections, give them in a later --labels file",
            )
    return Finding(True, f"{count:,} hosts have changed label")


def departed_hosts(evidence: TableEvidence) -> Finding | None:
    """Refuse a table that has lost its highest-scoring normal hosts, which set the threshold."""
    if not evidence.earlier:
        return None
    labelled = evidence.table.take(evidence.coverage.labelled)
    departures = provenance.departures(evidence.earlier, labelled)
    for model, is_gone in zip(evidence.earlier, departures, strict=True):
        for top in (top for top in TOP_HOSTS if top < len(is_gone)):
            gone = int(is_gone[:top].sum())
            if gone < max(FEWEST_DEPARTED, LEAST_DEPARTED_SHARE * top):
                continue
            if hypergeom.sf(gone - 1, len(is_gone), is_gone.sum(), top) < DEPARTED_BY_CHANCE:
                return Finding(
                    False,
                    f"{gone} of the {top} hosts that {model.manifest.version} scores highest,"
                    " labelled spam aside, have left the table or lost their label; keep the last"
                    f" rows of blocked hosts, as they set the threshold; {_IF_MEANT}",
                )
    return Finding(True, "high-scoring hosts have not left the table more than others")


def columns(evidence: TableEvidence) -> Finding | None:
    """Refuse a column that has drifted, the terms included, as its model would fail when live."""
    table, worst = evidence.table, []
    for model in evidence.earlier:
        if ABSENT in positions(model.used_features, table.names):
            continue
        values = select(table.features, table.names, model.used_features)
        indexes, before = drift.feature_indexes(model, values, table.terms), model.manifest.data
        hosts = before.spam_hosts + before.normal_hosts + before.unlabelled_hosts if before else 0
        limit = MOST_DRIFT + _DRIFT_BY_CHANCE * (1 / len(values) + 1 / (hosts or len(values)))
        version = model.manifest.version
        worst += [(index - limit, index, name, version) for name, index in indexes.items()]
    if not worst:
        return None
    excess, index, name, version = max(worst)
    detail = f"{name!r} has moved most, from the table of {version} (drift {index:.2f})"
    if excess > 0:
        detail += f"; it may be in another unit, swapped or emptied; {_IF_MEANT}"
    return Finding(excess <= 0, detail)


def obstacle_to(rival: ScoredTable, evidence: TableEvidence) -> str | None:
    """Say why a model cannot be measured on the table's reserved hosts, if it cannot."""
    used = rival.model.used_features
    places = positions(used, rival.table.names)
    if ABSENT in places:
        return (
            f"the table lacks {used[np.argmax(places == ABSENT)]!r}, which the current model uses"
        )
    rejected = (~rival.scored).sum()
    if rejected > MOST_REJECTED * len(rival.scored):
        return f"the current model rejects {rejected:,} reserved hosts ({rival.first_reject})"
    if provenance.may_hide_training_hosts(rival.model, evidence.table):
        return "without host names, the current model's training hosts cannot be recognised here"
    return None


def enough_hosts(is_spam: Bools, coverage: Coverage) -> bool:
    """Tell whether these held-out hosts are enough to compare two models on."""
    return bool(is_spam.sum() >= _fewest_spam(coverage) and (~is_spam).sum() >= MIN_NORMAL_HOSTS)


def _fewest_spam(coverage: Coverage) -> int:
    return MIN_SPAM_HOSTS if coverage.labelled.all() else MIN_SPAM_HOSTS_AMONG_UNLABELLED


def _corrected(evidence: TableEvidence) -> Bools:
    corrected = evidence.table.corrected
    return np.zeros(len(evidence.groups), bool) if corrected is None else corrected


def _too_many_changes(evidence: TableEvidence) -> bool:
    labelled = evidence.coverage.labelled
    changed = evidence.changed_labels[0][labelled]
    was_spam = evidence.table.is_spam[labelled] ^ changed
    if (changed & was_spam).sum() > MOST_SPAM_CLEARED * was_spam.sum():
        return True
    return bool(changed.sum() > max(MOST_CORRECTIONS, MOST_CORRECTED_SHARE * len(changed)))


def _copies_verdicts(evidence: TableEvidence, model: Model, turned_spam: Bools) -> bool:
    """Tell whether the hosts that turned spam are just the model's highest-scoring normal ones."""
    count = int(turned_spam.sum())
    if count < FEWEST_COPIED_VERDICTS:
        return False
    were_normal = turned_spam | (evidence.coverage.labelled & ~evidence.table.is_spam)
    scores = evidence.score_all(model).spamicity
    cut = np.sort(scores[were_normal])[-count]
    return bool((scores[turned_spam] >= cut).mean() >= COPIED_OVERLAP)


def _error_of(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / (2 * 1.96)
