"""Under-sampling (Lu et al., figure 2): one imbalanced table becomes k balanced sets."""

import numpy as np

from spamicity.kernels import Bools, Int64s


def balanced_sets(is_spam: Bools, rng: np.random.Generator) -> list[Int64s]:
    """The rows of each set, ascending: all of the minor class and one k-th of the major class."""
    minor, major = sorted([np.flatnonzero(is_spam), np.flatnonzero(~is_spam)], key=len)
    k = int(len(major) / len(minor) + 0.5) if len(minor) else 1
    parts = np.array_split(rng.permutation(major), k)
    return [np.sort(np.concatenate([minor, part])) for part in parts]
