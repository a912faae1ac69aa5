"""Boost over under-sampled sets: each of k sets gets one tree for each of n feature subsets.

The loss is logistic, with more weight on the normal hosts that score high. The classes are
weighted to pull equally at margin 0, which is therefore even odds, and needs no intercept.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spamicity.jobs import Progress, in_threads
from spamicity.kernels import Bools, Bytes, Float64s, Int64s
from trainer.boosting import trees
from trainer.boosting.trees import Sample, Shape, Tree
from trainer.settings import Settings

_EVEN = 0.13
"""The logistic curve's height at margin 0. Being low, it is steepest where thresholds fall."""
_FEWEST_DRAWN, _MOST_DRAWN = 500, 20_000
"""Of one class, for one set."""
_DRAWN_BY_ERROR = 0.6
_LARGEST_MARGIN = 30
_FEATURES_COVERED = 100
"""A subset with more features than this gets more cuts in proportion."""


@dataclass(frozen=True, kw_only=True)
class Boosting:
    sets: int
    shape: Shape
    rate: float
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
    """The trees, which learn from `rows` alone, and their margin for every host."""
    rng, *subset_rngs = settings.rng("boosting").spawn(1 + len(subsets))
    spam, normal = rows[is_spam[rows]], rows[~is_spam[rows]]
    grown, margins = [], np.zeros(len(is_spam))

    def grow(sample: Sample, subset: int) -> tuple[Tree, Float64s]:
        features, shape = np.flatnonzero(subsets[subset]), boosting.shape
        shape = shape._replace(cuts=int(shape.cuts * max(1, len(features) / _FEATURES_COVERED)))
        tree = trees.grow(bins, sample, features, shape, subset_rngs[subset])
        tree["value"] *= boosting.rate / len(subsets)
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
) -> Sample:
    minor = min(len(spam), len(normal))
    wanted = min(max(boosting.ratio * minor, _FEWEST_DRAWN), _MOST_DRAWN)
    spam_errors, normal_errors = 1 - _belief(margins[spam]), _belief(margins[normal])
    balance = (1 - _EVEN) / (_EVEN * (1 + boosting.focus * _EVEN))
    normal_weights = minor / len(normal) * balance * (1 + boosting.focus * normal_errors)

    errors = np.concatenate([spam_errors, normal_errors])
    pulls = np.concatenate([spam_errors * (minor / len(spam)), -normal_errors * normal_weights])
    chances = np.concatenate([_chances(spam_errors, wanted), _chances(normal_errors, wanted)])
    drawn = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
    # Dividing by its chance lets a host stand for those like it that were not drawn.
    pulls = pulls[drawn] / chances[drawn] * trees.UNIT
    return Sample(
        rows=np.concatenate([spam, normal])[drawn].astype(np.uint32),
        pulls=pulls.astype(np.int64),
        hessians=(np.abs(pulls) * (1 - errors[drawn])).astype(np.int64),
    )


def _belief(margins: Float64s) -> Float64s:
    odds_against: Float64s = np.exp(-margins.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))
    return 1 / (1 + (1 / _EVEN - 1) * odds_against)


def _chances(errors: Float64s, wanted: int) -> Float64s:
    """Of being drawn, for the hosts of one class. Those that the ensemble gets wrong go first."""
    if len(errors) <= wanted:
        return np.ones(len(errors))
    shares = _DRAWN_BY_ERROR * errors / errors.sum() + (1 - _DRAWN_BY_ERROR) / len(errors)
    return np.asarray(np.minimum(1, wanted * shares))
