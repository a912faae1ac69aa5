"""The ICFSUS-EC4.5 ensemble (Lu et al., section III.C): n feature subsets x k balanced sets."""

import numpy as np

from spamicity.jobs import in_threads
from spamicity.kernels import Bools, Float32s, Int64s
from spamicity.model import Ensemble
from spamicity.model.forest import Forest
from trainer.paper.c45 import Grower


def ensemble(
    features: Float32s, is_spam: Bools, subsets: Bools, *, seed: int, jobs: int
) -> Ensemble:
    """Grow one C4.5 tree for each subset on each balanced set, all with an equal vote."""

    def trees_of(rows: Int64s) -> list[Forest]:
        return Grower(features, is_spam, rows).trees(subsets)

    sets = balanced_sets(is_spam, np.random.default_rng(seed))
    trees = [tree for of_set in in_threads(trees_of, sets, jobs) for tree in of_set]
    return Ensemble(Forest.concatenate(trees), "votes")


def balanced_sets(is_spam: Bools, rng: np.random.Generator) -> list[Int64s]:
    """Under-sample a table into k balanced sets (figure 2), and return the rows of each, ascending.

    A set has all of the minor class and one k-th of the major class.
    """
    minor, major = sorted([np.flatnonzero(is_spam), np.flatnonzero(~is_spam)], key=len)
    k = int(len(major) / len(minor) + 0.5) if len(minor) else 1
    parts = np.array_split(rng.permutation(major), k)
    return [np.sort(np.concatenate([minor, part])) for part in parts]
