"""Boost over under-sampled sets: each of k sets gets one tree for each of n feature subsets."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spamicity.jobs import Progress, in_threads
from spamicity.kernels import Bools, Bytes, Float64s, Int64s
from trainer.boosting import loss, trees
from trainer.boosting.trees import Shape, TrainingSet, Tree
from trainer.settings import Settings

_FEWEST_DRAWN, _MOST_DRAWN = 500, 20_000
"""The bounds on how many hosts of one class a set aims for."""
_DRAWN_BY_ERROR = 0.6
"""The share of a set that is drawn in proportion to error. The rest is drawn evenly."""
_FEATURES_COVERED = 100
"""A subset with more features than this gets more cuts in proportion."""


@dataclass(frozen=True, kw_only=True)
class Boosting:
    """The settings of one boosting run."""

    sets: int
    shape: Shape
    learning_rate: float
    """The share that is taken of a set's Newton step, the mean of its trees."""
    ratio: int
    """A set has about this many hosts of the major class for each of the minor."""
    focus: float = 8
    """A normal host that looks just like spam counts for 1 + this many that do not."""


def boost(
    bins: Bytes,
    is_spam: Bools,
    rows: Int64s,
    subsets: Bools,
    boosting: Boosting,
    settings: Settings,
    progress: Progress,
) -> tuple[list[Tree], Float64s]:
    """Grow trees on `rows` alone, and return them with their margin for every host."""
    rng, *subset_rngs = settings.rng("boosting").spawn(1 + len(subsets))
    spam, normal = rows[is_spam[rows]], rows[~is_spam[rows]]
    grown, margins = [], np.zeros(len(is_spam))

    def grow(sample: TrainingSet, subset: int) -> tuple[Tree, Float64s]:
        features, shape = np.flatnonzero(subsets[subset]), boosting.shape
        shape = shape._replace(cuts=int(shape.cuts * max(1, len(features) / _FEATURES_COVERED)))
        tree = trees.grow(bins, sample, features, shape, subset_rngs[subset])
        tree["value"] *= boosting.learning_rate / len(subsets)
        return tree, trees.outputs(tree, bins)

    jobs = min(settings.threads, len(subsets))
    run = map if jobs == 1 else partial(in_threads, jobs=jobs)
    for done in range(boosting.sets):
        sample = _under_sample(spam, normal, margins, boosting, rng)
        for tree, outputs in run(partial(grow, sample), range(len(subsets))):
            grown.append(tree)
            margins += outputs
        progress("Growing trees", done + 1, boosting.sets)
    return grown, margins


def _under_sample(
    spam: Int64s, normal: Int64s, margins: Float64s, boosting: Boosting, rng: np.random.Generator
) -> TrainingSet:
    """Draw the hosts of one set, and weight them to stand for all the hosts."""
    minority = min(len(spam), len(normal))
    wanted = min(max(boosting.ratio * minority, _FEWEST_DRAWN), _MOST_DRAWN)
    errors, gradients = loss.derivatives(margins[spam], margins[normal], boosting.focus)
    chances = np.concatenate([_chances(part, wanted) for part in np.split(errors, [len(spam)])])
    drawn = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
    # Dividing by its chance lets a host stand for those like it that were not drawn.
    gradients = gradients[drawn] / chances[drawn] * trees.UNIT
    return TrainingSet(
        rows=np.concatenate([spam, normal])[drawn].astype(np.uint32),
        gradients=gradients.astype(np.int64),
        hessians=(np.abs(gradients) * (1 - errors[drawn])).astype(np.int64),
    )


def _chances(errors: Float64s, wanted: int) -> Float64s:
    """Give each host of one class its chance of being drawn, higher where its error is."""
    if len(errors) <= wanted:
        return np.ones(len(errors))
    shares = _DRAWN_BY_ERROR * errors / errors.sum() + (1 - _DRAWN_BY_ERROR) / len(errors)
    return np.asarray(np.minimum(1, wanted * shares))
