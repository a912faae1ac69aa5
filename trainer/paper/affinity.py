"""The affinity of a feature subset (Lu et al., figure 4): its cross-validated ensemble's score."""

from collections.abc import Callable

import numpy as np

from spamicity.jobs import in_threads
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from trainer.measure import evaluation
from trainer.paper.c45 import Grower
from trainer.paper.ensemble import balanced_sets
from trainer.settings import FitnessName

CACHE_BYTES = 400_000_000
"""The memory for the caches of all the balanced sets together."""
CELLS_AT_A_TIME = 5_000_000
"""Hosts x features x trees in one kernel call, which Ctrl-C has to wait for."""


def auc(is_spam: Bools, spamicity: Float64s) -> float:
    return evaluation.auc(is_spam, spamicity).value


def f_score(is_spam: Bools, spamicity: Float64s) -> float:
    """Average the two classes' F-scores, weighted by their sizes. Above 0 means spam."""
    sizes = np.bincount(is_spam, minlength=2)
    called = spamicity > 0
    correct = np.bincount(is_spam[called == is_spam], minlength=2)
    scores = 2 * correct / np.maximum(sizes + np.bincount(called, minlength=2), 1)
    return float(np.average(scores, weights=sizes))


METRICS: dict[FitnessName, Callable[[Bools, Float64s], float]] = {"auc": auc, "f-score": f_score}


class Affinity:
    """The paper's `Fitness`. Folds and sets are drawn once, so a subset always scores the same."""

    def __init__(
        self,
        features: Float32s,
        is_spam: Bools,
        *,
        folds: list[Int64s],
        rng: np.random.Generator,
        jobs: int,
        metric: FitnessName = "auc",
    ) -> None:
        """`folds` are the held-out rows of each fold."""
        self._jobs = jobs
        self._metric = METRICS[metric]
        self._is_spam = is_spam[np.concatenate(folds)]
        self._held_out = [np.ascontiguousarray(features[rows].T, np.float32) for rows in folds]

        self._fold_of_set: list[int] = []
        sets: list[Int64s] = []
        for fold, held_out in enumerate(folds):
            training = np.delete(np.arange(len(is_spam)), held_out)
            for rows in balanced_sets(is_spam[training], rng):
                self._fold_of_set.append(fold)
                sets.append(training[rows])

        def grower(rows: Int64s) -> Grower:
            return Grower(features, is_spam, rows, CACHE_BYTES // len(sets))

        self._growers = list(in_threads(grower, sets, jobs))
        self._batch = max(CELLS_AT_A_TIME // (max(map(len, sets)) * features.shape[1]), 1)

    def __call__(self, subsets: Bools) -> Float64s:
        batches = np.split(subsets, range(self._batch, len(subsets), self._batch))
        return np.array(
            [self._metric(self._is_spam, row) for batch in batches for row in self.spamicity(batch)]
        )

    def spamicity(self, subsets: Bools) -> Float64s:
        """Return (subsets, hosts): the mean vote on each held-out host, fold after fold."""

        def votes_of(index: int) -> np.ndarray:
            return self._growers[index].votes(subsets, self._held_out[self._fold_of_set[index]])

        totals = [np.zeros((len(subsets), fold.shape[1]), np.int32) for fold in self._held_out]
        votes_by_set = in_threads(votes_of, range(len(self._growers)), self._jobs)
        for fold, votes in zip(self._fold_of_set, votes_by_set, strict=True):
            totals[fold] += votes
        sets_in_fold = np.bincount(self._fold_of_set)
        return np.hstack([total / k for total, k in zip(totals, sets_in_fold, strict=True)])
