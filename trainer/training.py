"""Turn a labelled table into a model: reserve, search, fit, calibrate and validate."""

from dataclasses import replace
from itertools import compress

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s, Int64s
from spamicity.model import Manifest, Model, TrainingData
from spamicity.model.figures import with_interval
from spamicity.model.manifest import PAGE_COUNT
from trainer import few_pages, unlabelled
from trainer.calibration import Margin, normal_hosts_needed
from trainer.coverage import SKEWED_LABELS, Coverage, with_unlabelled
from trainer.data import checks, provenance, splits
from trainer.data.labelled import LabelledHosts
from trainer.fitting import Fitted, fit, with_references
from trainer.measure.assessment import ScoredTable, score_hosts
from trainer.settings import Settings

# Fewer reserved hosts than this give a poor picture of how new hosts will score.
_FEWEST_TYPICAL_SCORES = 300


def train(table: LabelledHosts, settings: Settings, progress: Progress = silent) -> Model:
    """Make an unpublished model, with validation figures from the reserved hosts.

    The same table, settings and seed give the same trees, whatever `settings.jobs` is.
    """
    table, coverage = hosts_to_use(table, settings)
    groups, reserved = splits.groups(table), splits.is_reserved(table, settings.reserve)
    checks.require_trainable(table, groups, reserved, settings.keep, coverage.labelled)
    return build(table, groups, reserved, settings, progress, coverage)


def hosts_to_use(table: LabelledHosts, settings: Settings) -> tuple[LabelledHosts, Coverage]:
    """Add the table's unlabelled hosts, unless the labelled ones can set the threshold alone."""
    return with_unlabelled(table, normal_hosts_needed(settings.max_fpr) / (1 - settings.reserve))


def build(
    table: LabelledHosts,
    groups: Int64s,
    reserved: Bools,
    settings: Settings,
    progress: Progress = silent,
    coverage: Coverage | None = None,
) -> Model:
    """Do the work of `train`, after its checks. Each class needs two groups not reserved."""
    coverage = coverage or Coverage.complete(table)
    training = table.take(~reserved)
    fitted = fit(training, groups[~reserved], settings, progress)
    manifest = _manifest(table, coverage, reserved, fitted, settings)

    held_out = splits.unseen(table, reserved)
    scores = fitted.ensemble.spamicity(table.features, table.terms)
    typical_scores: Float64s | None = scores[held_out]
    if held_out.sum() < _FEWEST_TYPICAL_SCORES:
        typical_scores = fitted.calibration.out_of_fold if fitted.calibration else None
    model = with_references(Model.of(manifest, fitted.ensemble), training, typical_scores)
    marks = provenance.table_marks(table, coverage.answered, scores)
    model = replace(model, reference=model.reference | marks)
    if not held_out.any():
        return model
    return _validated(
        score_hosts(model, table.take(held_out), groups[held_out], coverage.take(held_out))
    )


def _manifest(
    table: LabelledHosts, coverage: Coverage, reserved: Bools, fitted: Fitted, settings: Settings
) -> Manifest:
    threshold, median_threshold = settings.threshold or 0, None
    few_page_thresholds: tuple[float, ...] = ()
    cautions = [*fitted.plan.cautions, *([SKEWED_LABELS] if coverage.skewed else [])]
    if fitted.calibration:
        in_training, rate = coverage.take(~reserved), settings.max_fpr
        calibration = unlabelled.weighted(fitted.calibration, in_training, rate)
        threshold = calibration.threshold(rate)
        median_threshold = calibration.threshold(rate, Margin(confidence=0.5))
        cautions += calibration.cautions(rate)
        cautions += unlabelled.cautions(calibration, in_training, threshold)
        if PAGE_COUNT in table.names:
            page_counts = table.features[~reserved, table.names.index(PAGE_COUNT)]
            few_page_thresholds = few_pages.thresholds(calibration, page_counts, rate, threshold)
            cautions += few_pages.cautions(few_page_thresholds)
    has_gaps = np.isnan(table.features)[~reserved].sum(axis=0)
    return Manifest(
        features=table.names,
        features_with_gaps=tuple(compress(table.names, has_gaps)),
        feature_set=table.feature_set,
        leaves=fitted.ensemble.leaves,
        threshold=threshold,
        few_page_thresholds=few_page_thresholds,
        recipe=settings.recipe,
        selector=settings.selector,
        seed=settings.seed,
        max_fpr=settings.max_fpr if fitted.calibration else None,
        median_threshold=median_threshold,
        subsets=fitted.subsets,
        search=fitted.plan.selection.history,
        data=TrainingData(
            fingerprint=splits.fingerprint(table),
            spam_hosts=int(table.is_spam.sum()),
            normal_hosts=int((coverage.labelled & ~table.is_spam).sum()),
            unlabelled_hosts=coverage.unlabelled_hosts,
            reserve=settings.reserve,
        ),
        cautions=tuple(cautions),
    )


def _validated(held_out: ScoredTable) -> Model:
    """Add the figures of the reserved hosts, and a caution if they contradict the rate."""
    manifest, rows = held_out.model.manifest, held_out.scored
    if held_out.coverage.skewed:
        counts = held_out.skewed_figures(rows)
        manifest = manifest.model_copy(update={"skewed_validation": counts})
        blocked = f"at least {counts.least_false_positive_rate:.2%}"
    elif held_out.has_both_classes(rows & held_out.coverage.labelled):
        figures = held_out.figures(rows & held_out.coverage.labelled)
        manifest = manifest.model_copy(update={"validation": figures})
        blocked = with_interval(figures.false_positive_rate, ".2%")
    if manifest.exceeds_max_fpr:
        caution = (
            f"this model does not keep to --max-fpr {manifest.max_fpr:g}: it blocks {blocked} of"
            " the reserved normal hosts; `spamicity evaluate --report` names them, so check"
            " their labels, or add more hosts like them"
        )
        manifest = manifest.model_copy(update={"cautions": (caution, *manifest.cautions)})
    return replace(held_out.model, manifest=manifest)
