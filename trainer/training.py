"""From a labelled table to a model: reserve, search, calibrate, fit, validate."""

from itertools import compress

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s, Int64s
from spamicity.model import Manifest, Model, TrainingData
from trainer.data import checks, splits
from trainer.data.labelled import LabelledHosts
from trainer.fitting import fit, with_references
from trainer.measure import evaluation
from trainer.settings import Settings

# Fewer reserved hosts than this give a poor picture of how new hosts will score.
_FEWEST_TYPICAL_SCORES = 300


def train(table: LabelledHosts, settings: Settings, progress: Progress = silent) -> Model:
    """An unpublished model, with validation figures from the reserved hosts.

    The same table, settings and seed give the same trees, whatever `settings.jobs` is.
    """
    groups, reserved = splits.groups(table), splits.is_reserved(table, settings.reserve)
    checks.require_trainable(table, groups, reserved, settings.keep)
    return build(table, groups, reserved, settings, progress)


def build(
    table: LabelledHosts,
    groups: Int64s,
    reserved: Bools,
    settings: Settings,
    progress: Progress = silent,
) -> Model:
    """`train` after its checks. Each class needs two groups that are not reserved."""
    fitted = fit(table.take(~reserved), groups[~reserved], settings, progress)
    ensemble, calibrated = fitted.ensemble, fitted.calibration
    threshold = calibrated.threshold(settings.max_fpr) if calibrated else settings.threshold or 0

    held_out = splits.unseen(table, reserved)
    is_spam, scores = table.is_spam[held_out], ensemble.spamicity(table.features[held_out])
    validation = None
    if is_spam.any() and not is_spam.all():
        validation = evaluation.figures(is_spam, scores, threshold, groups[held_out])

    manifest = Manifest(
        features=table.names,
        features_with_gaps=tuple(
            compress(table.names, np.isnan(table.features)[~reserved].sum(axis=0))
        ),
        feature_set=table.feature_set,
        leaves=ensemble.leaves,
        threshold=threshold,
        recipe=settings.recipe,
        selector=settings.selector,
        seed=settings.seed,
        max_fpr=settings.max_fpr if settings.threshold is None else None,
        subsets=fitted.subsets,
        search=fitted.plan.selection.history,
        data=TrainingData(
            fingerprint=splits.fingerprint(table),
            spam_hosts=int(table.is_spam.sum()),
            normal_hosts=int((~table.is_spam).sum()),
            reserve=settings.reserve,
        ),
        validation=validation,
        cautions=(
            *fitted.plan.cautions,
            *(calibrated.cautions(settings.max_fpr) if calibrated else ()),
        ),
    )
    typical_scores: Float64s | None = scores
    if len(scores) < _FEWEST_TYPICAL_SCORES:
        typical_scores = calibrated.out_of_fold if calibrated else None
    return with_references(Model(manifest, ensemble.forest), table.take(~reserved), typical_scores)
