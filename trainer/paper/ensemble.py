"""The ICFSUS-EC4.5 ensemble (Lu et al., section III.C): n feature subsets x k balanced sets."""

import numpy as np

from spamicity.jobs import in_threads
from spamicity.kernels import Bools, Float32s, Int64s
from spamicity.model import Ensemble
from spamicity.model.forest import Forest
from trainer.paper.c45 import Grower
from trainer.paper.undersampling import balanced_sets


def ensemble(
    features: Float32s, is_spam: Bools, subsets: Bools, *, seed: int, jobs: int
) -> Ensemble:
    """One C4.5 tree for each subset on each balanced set, all with an equal vote."""

    def trees_of(rows: Int64s) -> list[Forest]:
        return Grower(features, is_spam, rows).trees(subsets)

    sets = balanced_sets(is_spam, np.random.default_rng(seed))
    trees = [tree for of_set in in_threads(trees_of, sets, jobs) for tree in of_set]
    return Ensemble(Forest.concatenate(trees), "votes")
