"""The checks of a new table. If it is broken, a candidate that learnt it would win on it."""

import math
from collections.abc import Sequence

import numpy as np

from spamicity.columns import ABSENT, positions, select
from spamicity.kernels import Bools
from spamicity.model import Estimate, Model, drift
from trainer.data import provenance
from trainer.data.labelled import LabelledHosts
from trainer.measure.assessment import Trial
from trainer.retraining.check import NOISE, Check

MIN_SPAM_HOSTS = 15
MIN_NORMAL_HOSTS = 100
MOST_CLASS_LOSS = 0.2
MOST_REJECTED = 0.2
MOST_DRIFT = 0.5
MOST_TURNED_SPAM, MOST_TURNED_SHARE = 10, 0.005
LEAST_SUSPECT_AUC_DROP = 0.05

_IF_MEANT = "if the table is right, use `spamicity train` and `spamicity models promote`"


def check_table(
    table: LabelledHosts, reserved: LabelledHosts, current: Trial | None, forebears: Sequence[Model]
) -> list[Check]:
    """`current` is a trial on the reserved hosts. `forebears` are models that it descends from by
    way of the gate, so that a table cannot decay a little each night.
    """
    if current is None:
        return [enough_hosts(reserved.is_spam, "held out of the candidate's training")]
    line = [current.model, *forebears]
    checks = [_class_sizes(table, line), _comparable(current)]
    if not checks[-1].passed:
        return checks
    shared = current.held_out
    checks.append(enough_hosts(reserved.is_spam[shared], "held out of both models' training"))
    if current.has_both_classes(shared):
        checks.append(_labels_agree(current, shared))
    if all(check.passed for check in checks):  # Any of those faults would set these off too.
        checks += [_few_turned_spam(table, line), _columns_agree(table, current.model)]
    return checks


def _class_sizes(table: LabelledHosts, line: Sequence[Model]) -> Check:
    spam, normal = int(table.is_spam.sum()), int((~table.is_spam).sum())
    detail = f"{spam:,} spam and {normal:,} normal hosts"
    if not (earlier := [model.manifest.data for model in line if model.manifest.data]):
        return Check(name="class_sizes", passed=True, detail=detail)
    most_spam = max(data.spam_hosts for data in earlier)
    most_normal = max(data.normal_hosts for data in earlier)
    kept = 1 - MOST_CLASS_LOSS
    passed = spam >= kept * most_spam and normal >= kept * most_normal
    detail += f", against {most_spam:,} and {most_normal:,} before"
    if not passed:
        detail += f"; a class has shrunk sharply, as in a file that is cut short; {_IF_MEANT}"
    return Check(name="class_sizes", passed=passed, detail=detail)


def _few_turned_spam(table: LabelledHosts, line: Sequence[Model]) -> Check:
    """Innocent hosts that are labelled spam lower the threshold, and hide from every figure."""
    spam = table.take(table.is_spam)
    turned = int(np.logical_or.reduce([provenance.were_normal(one, spam) for one in line]).sum())
    passed = turned <= max(MOST_TURNED_SPAM, MOST_TURNED_SHARE * (~table.is_spam).sum())
    detail = f"{turned:,} hosts that were trained on as normal are now spam, with the same features"
    if not passed:
        detail += f"; the filter's own verdicts may have got into the labels; {_IF_MEANT}"
    return Check(name="relabelled", passed=bool(passed), detail=detail)


def _columns_agree(table: LabelledHosts, current: Model) -> Check:
    """A model that learnt a column in the wrong unit does well here, and badly when live."""
    values = select(table.features, table.names, current.used_features)
    if not (indexes := drift.feature_indexes(current, values)):
        return Check(name="columns", passed=True, detail="the current model keeps no distributions")
    name = max(indexes, key=indexes.__getitem__)
    passed = indexes[name] <= MOST_DRIFT
    detail = f"{name!r} has moved most from the current model's table (drift {indexes[name]:.2f})"
    if not passed:
        detail += f"; it may be in another unit, swapped or emptied; {_IF_MEANT}"
    return Check(name="columns", passed=passed, detail=detail)


def _comparable(current: Trial) -> Check:
    if obstacle := obstacle_to(current):
        detail = f"{obstacle}, so no fair comparison is possible; {_IF_MEANT}"
        return Check(name="comparable", passed=False, detail=detail)
    return Check(name="comparable", passed=True, detail="the current model can score this table")


def obstacle_to(rival: Trial) -> str | None:
    used = rival.model.used_features
    columns = positions(used, rival.table.names)
    if lacking := [name for name, column in zip(used, columns, strict=True) if column == ABSENT]:
        return f"the table lacks {lacking[0]!r}, which the current model uses"
    if (rejected := (~rival.scored).sum()) > MOST_REJECTED * len(rival.scored):
        return f"the current model rejects {rejected:,} reserved hosts ({rival.first_reject})"
    if rival.unseen is None:
        return "the current model's training hosts cannot be recognised in this table"
    return None


def enough_hosts(is_spam: Bools, which: str) -> Check:
    spam, normal = int(is_spam.sum()), int((~is_spam).sum())
    passed = spam >= MIN_SPAM_HOSTS and normal >= MIN_NORMAL_HOSTS
    detail = f"{spam:,} spam and {normal:,} normal hosts are {which}"
    if not passed:
        detail += (
            f", too few to tell: it takes {MIN_SPAM_HOSTS} and {MIN_NORMAL_HOSTS}; "
            "label more hosts, or train each model with a larger --reserve"
        )
    return Check(name="reserved_hosts", passed=passed, detail=detail)


def _labels_agree(current: Trial, rows: Bools) -> Check:
    now = current.figures(rows).auc
    detail = f"the current model's AUC on these labels is {now.value:.3f}"
    passed = now.low > 0.5
    if validation := current.model.manifest.validation:
        recorded = validation.auc
        noise = NOISE * math.hypot(_error_of(now), _error_of(recorded))
        passed = recorded.value - now.value <= max(noise, LEAST_SUSPECT_AUC_DROP)
        detail += f", against {recorded.value:.3f} when it was trained"
    if not passed:
        detail += f"; the labels or features may be shuffled, flipped or broken; {_IF_MEANT}"
    return Check(name="labels", passed=passed, detail=detail)


def _error_of(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / (2 * 1.96)
