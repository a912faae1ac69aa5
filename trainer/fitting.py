"""Fit a recipe to the training hosts, and score each of them out of fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from spamicity.columns import name_key, positions, select
from spamicity.jobs import Progress, silent
from spamicity.kernels import Float64s, Int64s
from spamicity.model import Ensemble, Model, drift, ranges
from spamicity.model.ensemble import spamicity_of
from spamicity.model.forest import LEAF
from trainer.boosting.planning import default_plan
from trainer.calibration import Calibration
from trainer.data import provenance, splits
from trainer.data.labelled import LabelledHosts
from trainer.node_means import with_node_means
from trainer.paper.planning import paper_plan
from trainer.plan import Fit, TrainingPlan, as_part
from trainer.settings import Settings
from trainer.terms.stacking import TermLearner, fit_blend, least_known_share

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
    """Search, calibrate unless a threshold is given, and fit the ensemble, on all these hosts."""
    ordered = _in_name_order(table)
    plan = RECIPES[settings.recipe](ordered, groups, settings, progress)
    if settings.recipe == "default" and table.terms and any(table.terms):
        ensemble, out_of_fold = _fit_with_terms(plan.fit, ordered, groups, settings, progress)
    else:
        if settings.threshold is None:
            out_of_fold = out_of_fold_scores(plan.fit, ordered, groups, settings, progress)
        ensemble = plan.fit(ordered.features, ordered.is_spam, progress)
    ensemble = _reindexed(ensemble, positions(ordered.names, table.names))
    calibration = None
    if settings.threshold is None:
        fitted = ensemble.spamicity(table.features, table.terms)
        calibration = Calibration(table.is_spam, groups, out_of_fold, fitted)
    subsets = tuple(tuple(compress(ordered.names, subset)) for subset in plan.selection.subsets)
    return Fitted(plan, subsets, ensemble, calibration)


def out_of_fold_scores(
    fit: Fit, table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress
) -> Float64s:
    """Score each host with trees that were grown without its fold."""
    scores, folds = np.empty(len(groups)), _folds(table, groups, settings)
    for trees, _, held_out in _trees_of_each_fold(fit, table, folds, progress):
        scores[held_out] = trees.spamicity(table.features[held_out])
    return scores


def _fit_with_terms(
    fit: Fit, table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress
) -> tuple[Ensemble, Float64s]:
    """Return the trees with term weights stacked onto them, and the hosts' out-of-fold scores."""
    terms, is_spam, hosts = table.terms or (), table.is_spam, len(table.is_spam)
    learner = TermLearner.of(terms, is_spam, settings.rng("terms"))
    folds = _folds(table, groups, settings)
    margins, known_shares = np.empty((hosts, 3)), np.empty(hosts)
    for trees, rows, held_out in _trees_of_each_fold(fit, table, folds, progress):
        stack, their_terms = learner.stack_onto(trees, rows), [terms[row] for row in held_out]
        known_shares[held_out] = stack.all_terms.known_shares(their_terms)
        margins[held_out] = stack.margins(table.features[held_out], their_terms)

    scores = np.empty(hosts)
    for held_out in folds:
        rows = splits.rest(held_out, hosts)
        blend = fit_blend(margins[rows], is_spam[rows])
        scores[held_out] = spamicity_of(blend.apply(margins[held_out]))

    stack = learner.stack_onto(fit(table.features, is_spam, progress), np.arange(hosts))
    blend, limit = fit_blend(margins, is_spam), least_known_share(known_shares, is_spam)
    return stack.blended(blend, all(terms), limit), scores


def _folds(table: LabelledHosts, groups: Int64s, settings: Settings) -> list[Int64s]:
    """Draw fresh folds, since the search has fitted itself to its own."""
    count = splits.most_folds(table.is_spam, groups)
    return splits.folds(table.is_spam, groups, count, settings.rng("calibration"))


def _trees_of_each_fold(
    fit: Fit, table: LabelledHosts, folds: list[Int64s], progress: Progress
) -> Iterator[tuple[Ensemble, Int64s, Int64s]]:
    """Grow trees without each fold in turn, and yield them with their rows and the fold's."""
    for done, held_out in enumerate(folds):
        rows = splits.rest(held_out, len(table.is_spam))
        report = as_part(progress, "Calibrating", done, len(folds))
        yield fit(table.features[rows], table.is_spam[rows], report), rows, held_out


def _in_name_order(table: LabelledHosts) -> LabelledHosts:
    """Sort the columns, as random draws fall by position and their order must not matter."""
    names = tuple(sorted(table.names, key=name_key))
    return replace(table, names=names, features=select(table.features, table.names, names))


def _reindexed(ensemble: Ensemble, columns: Int64s) -> Ensemble:
    """Make the trees test `columns[i]` where they tested column i."""
    feature = ensemble.forest.feature
    moved = np.where(feature == LEAF, LEAF, columns[feature]).astype(np.int32)
    return replace(ensemble, forest=replace(ensemble.forest, feature=moved))


def with_references(model: Model, training: LabelledHosts, scores: Float64s | None) -> Model:
    """Add what reasons, drift and later evaluations need to know of the training hosts."""
    return replace(
        model,
        forest=with_node_means(model.forest, training.features),
        reference=drift.reference(model, training.features, scores, training.terms)
        | ranges.reference(model, training.features)
        | provenance.marks(training),
    )
