"""Choose the default recipe's subsets and learning rate by cross-validation."""

from functools import partial

import numpy as np

from spamicity.jobs import Progress, in_threads, silent
from spamicity.kernels import Bools, Bytes, Float32s, Float64s, Int64s
from spamicity.model import Ensemble
from spamicity.model.forest import Forest
from spamicity.model.predictor import CompiledForest
from trainer.boosting.binning import binned
from trainer.boosting.booster import Boosting, boost
from trainer.boosting.ranks import rank_trees
from trainer.boosting.trees import Shape, as_forest
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.measure import evaluation
from trainer.paper.affinity import METRICS
from trainer.plan import TrainingPlan, as_part, bounded_sample, every_feature
from trainer.search import SELECTORS, Selection
from trainer.search.interface import KEEP
from trainer.settings import Settings

SLOW_LEARNING = Boosting(sets=56, shape=Shape(leaves=16, cuts=50), learning_rate=0.17, ratio=8)
"""This suits noisy labels and few spam hosts, as on real crawls."""
FAST_LEARNING = Boosting(sets=100, shape=Shape(leaves=8, cuts=40), learning_rate=0.5, ratio=4)
"""This suits tables that bear a closer fit. It is taken only where it does clearly better."""
FITNESS_MODEL = Boosting(sets=6, shape=Shape(leaves=8, cuts=20), learning_rate=0.4, ratio=2)
"""A quick model on one subset, whose held-out score is the subset's fitness."""

GENERATIONS = 5
"""A longer search fits its own folds, and no new hosts."""
LEAST_DIFFERENCE = 0.25
"""The share of the features in which any two subsets differ, where the search met enough."""
_FITNESS_FOLDS = 3
_ENOUGH_HELD_OUT = 1_000


def default_plan(
    table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress
) -> TrainingPlan:
    """Search for feature subsets, and choose the learning rate and whether to add the ranks."""
    bins = binned(table.features).bins
    selection = every_feature(len(table.names))
    if settings.selector != "none":
        rows = bounded_sample(table.is_spam, settings)
        sample_bins = bins.take(rows, axis=1)
        selection = search(sample_bins, table.is_spam[rows], groups[rows], settings, progress)
    # With fewer subsets than usual, they take turns, so that the model is no smaller.
    subsets = np.resize(selection.subsets, (KEEP, len(table.names)))
    is_spam, folds = table.is_spam, _choice_folds(table.is_spam, groups, settings)
    rows = np.concatenate(folds)
    is_better = partial(_is_clearly_better, is_spam[rows], groups[rows])

    def margins_of(part: int, boosting: Boosting) -> Float64s:
        report = as_part(progress, "Choosing the learning rate", part, 2)
        return _held_out_margins(bins, is_spam, folds, subsets, boosting, settings, report)

    slow, fast = margins_of(0, SLOW_LEARNING), margins_of(1, FAST_LEARNING)
    boosting, margins = (FAST_LEARNING, fast) if is_better(fast, slow) else (SLOW_LEARNING, slow)
    # Beside term weights, the ranks were found to add nothing.
    with_ranks = not any(table.terms or ()) and is_better(
        margins + _held_out_rank_margins(table, folds, settings), margins
    )
    return TrainingPlan(selection, partial(fit, subsets, boosting, settings, with_ranks=with_ranks))


def fit(
    subsets: Bools,
    boosting: Boosting,
    settings: Settings,
    features: Float32s,
    is_spam: Bools,
    progress: Progress,
    *,
    with_ranks: bool = False,
) -> Ensemble:
    """Boost trees on these subsets, and if asked, add those of the linear model on ranks."""
    table, rows = binned(features), np.arange(len(is_spam))
    trees, _ = boost(table.bins, is_spam, rows, subsets, boosting, settings, progress)
    forest = as_forest(trees, table.edges)
    of_ranks = _fit_ranks(features, is_spam, rows, settings) if with_ranks else None
    return Ensemble(Forest.concatenate([forest, of_ranks]) if of_ranks else forest, "margins")


def diverse(best_first: Bools, keep: int) -> Bools:
    """Pick the best subsets that differ enough from better ones, else those that differ most."""
    enough = LEAST_DIFFERENCE * best_first.shape[1]
    nearest, chosen = np.full(len(best_first), enough), []
    for _ in range(min(keep, len(best_first))):
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, (best_first != best_first[chosen[-1]]).sum(axis=1))
    return best_first[sorted(chosen)]


def search(
    bins: Bytes, is_spam: Bools, groups: Int64s, settings: Settings, progress: Progress
) -> Selection:
    """Run the selector, and keep a diverse few of the best subsets that it met."""
    rng, met = settings.rng("search"), []
    folds = splits.search_folds(is_spam, groups, _FITNESS_FOLDS, rng)

    def fitness_of(subset: Bools) -> float:
        margins = _held_out_margins(
            bins, is_spam, folds, subset[None], FITNESS_MODEL, settings, silent
        )
        return METRICS[settings.fitness](is_spam[np.concatenate(folds)], margins)

    def fitness(candidates: Bools) -> Float64s:
        scores = np.array(list(in_threads(fitness_of, candidates, settings.threads)))
        met.append((candidates, scores))
        return scores

    generations = settings.generations or GENERATIONS
    found = SELECTORS[settings.selector](
        fitness, len(bins), rng=rng, generations=generations, progress=progress
    )
    # A search's own best are near copies of each other, which would undo the ensemble.
    subsets, scores = map(np.concatenate, zip(*met, strict=True))
    return Selection(diverse(subsets[np.argsort(-scores, kind="stable")], KEEP), found.history)


def _choice_folds(is_spam: Bools, groups: Int64s, settings: Settings) -> list[Int64s]:
    """Draw the folds on which settings are compared. On a large table one is enough."""
    # The name of these random numbers is part of what a seed gives, so it must not change.
    folds = splits.folds(is_spam, groups, splits.most_folds(is_spam, groups), settings.rng("pace"))
    fewest = min(is_spam[folds[0]].sum(), (~is_spam[folds[0]]).sum())
    return folds[:1] if fewest >= _ENOUGH_HELD_OUT else folds


def _is_clearly_better(is_spam: Bools, groups: Int64s, margins: Float64s, others: Float64s) -> bool:
    """Tell whether the margins' AUC is above the others' by more than a standard error."""
    own, other = evaluation.auc(is_spam, margins), evaluation.auc(is_spam, others)
    error = evaluation.standard_error(own.deviations - other.deviations, groups)
    return own.value - other.value > error


def _fit_ranks(
    features: Float32s, is_spam: Bools, rows: Int64s, settings: Settings
) -> Forest | None:
    sample = rows[bounded_sample(is_spam[rows], settings)]
    return rank_trees(features[sample], is_spam[sample])


def _held_out_rank_margins(
    table: LabelledHosts, folds: list[Int64s], settings: Settings
) -> Float64s:
    """Score each fold with the linear model of the others, fold after fold."""
    parts = []
    for held_out in folds:
        rows = splits.rest(held_out, len(table.is_spam))
        forest, features = (
            _fit_ranks(table.features, table.is_spam, rows, settings),
            table.features[held_out],
        )
        parts.append(CompiledForest(forest).totals(features) if forest else np.zeros(len(features)))
    return np.concatenate(parts)


def _held_out_margins(
    bins: Bytes,
    is_spam: Bools,
    folds: list[Int64s],
    subsets: Bools,
    boosting: Boosting,
    settings: Settings,
    progress: Progress,
) -> Float64s:
    """Score each fold with trees from the others, and return the margins fold after fold."""
    parts = []
    for part, held_out in enumerate(folds):
        rows, report = splits.rest(held_out, len(is_spam)), as_part(progress, "", part, len(folds))
        _, margins = boost(bins, is_spam, rows, subsets, boosting, settings, report)
        parts.append(margins[held_out])
    return np.concatenate(parts)
