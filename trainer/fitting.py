"""Fit a recipe to the training hosts, and score each of them out of fold."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from spamicity.columns import name_key, positions, select
from spamicity.jobs import Progress, silent
from spamicity.kernels import Float64s, Int64s
from spamicity.model import Ensemble, Model, drift
from spamicity.model.forest import LEAF
from trainer.boosting.planning import default_plan
from trainer.calibration import Calibration
from trainer.data import provenance, splits
from trainer.data.labelled import LabelledHosts
from trainer.node_means import with_node_means
from trainer.paper.planning import paper_plan
from trainer.plan import Fit, TrainingPlan, as_part
from trainer.settings import Settings

RECIPES = {"default": default_plan, "paper": paper_plan}


@dataclass(frozen=True, eq=False)
class Fitted:
    plan: TrainingPlan
    subsets: tuple[tuple[str, ...], ...]
    ensemble: Ensemble
    calibration: Calibration | None


def fit(
    table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress = silent
) -> Fitted:
    """Search, calibrate unless a threshold is given, and grow the trees, on all these hosts."""
    ordered = _in_name_order(table)
    plan = RECIPES[settings.recipe](ordered, groups, settings, progress)
    out_of_fold = None
    if settings.threshold is None:
        out_of_fold = out_of_fold_scores(plan.fit, ordered, groups, settings, progress)
    ensemble = plan.fit(ordered.features, ordered.is_spam, progress)
    ensemble = _reindexed(ensemble, positions(ordered.names, table.names))
    calibration = None
    if out_of_fold is not None:
        fitted = ensemble.spamicity(table.features, table.terms)
        calibration = Calibration(table.is_spam, groups, out_of_fold, fitted)
    subsets = tuple(tuple(compress(ordered.names, subset)) for subset in plan.selection.subsets)
    return Fitted(plan, subsets, ensemble, calibration)


def out_of_fold_scores(
    fit: Fit, table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress
) -> Float64s:
    """Score each host with an ensemble that was fitted without its fold."""
    is_spam, scores = table.is_spam, np.empty(len(groups))
    # The search has fitted itself to its own folds, so these are drawn afresh.
    folds = splits.folds(
        is_spam, groups, splits.most_folds(is_spam, groups), settings.rng("calibration")
    )
    for done, held_out in enumerate(folds):
        rows = splits.rest(held_out, len(is_spam))
        ensemble = fit(
            table.features[rows], is_spam[rows], as_part(progress, "Calibrating", done, len(folds))
        )
        scores[held_out] = ensemble.spamicity(table.features[held_out])
    return scores


def _in_name_order(table: LabelledHosts) -> LabelledHosts:
    """Sort the columns, as random draws fall by position and their order must not matter."""
    names = tuple(sorted(table.names, key=name_key))
    return replace(table, names=names, features=select(table.features, table.names, names))


def _reindexed(ensemble: Ensemble, columns: Int64s) -> Ensemble:
    """Make the trees test `columns[i]` where they tested column i."""
    feature = ensemble.forest.feature
    moved = np.where(feature == LEAF, LEAF, columns[feature]).astype(np.int32)
    return Ensemble(replace(ensemble.forest, feature=moved), ensemble.leaves)


def with_references(model: Model, training: LabelledHosts, scores: Float64s | None) -> Model:
    """Add what reasons, drift and later evaluations need to know of the training hosts."""
    return replace(
        model,
        forest=with_node_means(model.forest, training.features),
        reference=drift.reference(model, training.features, scores) | provenance.marks(training),
    )
