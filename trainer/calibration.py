"""Choose the threshold above which a host is labelled spam.

The threshold is a one-sided tolerance limit (Wilks, 1941) for the scores of normal hosts: with
high confidence, no more than `max_fpr` of new normal hosts score above it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrik

from spamicity.kernels import Bools, Float64s, Int64s


class Margin(NamedTuple):
    """How far a threshold stays on the safe side of the rate."""

    confidence: float
    most_of_the_rate: float = 1
    """With many hosts, confidence alone would leave almost no margin."""


USUAL_MARGIN = Margin(confidence=0.95, most_of_the_rate=0.6)
"""The promise is four models in five. The margin is for models that differ from their folds, for
clustered hosts, and for the noise of any sample on which the promise is checked."""

_TAIL_HOSTS, _TAIL_GROUPS = 20, 10
_TAIL_ALLOWANCE = 1.5
"""The tail is taken to be this much longer than it looks, to err towards not blocking."""
_LEAST_DECAY = 0.15
"""Tied scores show no tail at all, which is no proof that there is none."""
_ALMOST_ONE = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class Calibration:
    """The training hosts' labels and scores. Each array has one entry for each host."""

    is_spam: Bools
    groups: Int64s
    out_of_fold: Float64s
    """The score under an ensemble that was fitted without the host's fold."""
    fitted: Float64s
    """The score under the final ensemble."""
    weights: Float64s | None = None
    """How much of a normal host each counts for, from 0 to 1. By default the label decides."""

    def threshold(self, max_fpr: float, margin: Margin = USUAL_MARGIN) -> float:
        """Return the lowest threshold that keeps new normal hosts within the rate.

        Out-of-fold scores stand for new hosts, and nearly always decide. But new hosts also repeat
        rows that the final ensemble has learnt, and no fold's ensemble had. So the final ensemble
        must keep to the rate on its own training hosts as well.
        """
        return max(
            _tolerance_limit(*self._ranked(scores), max_fpr, margin)
            for scores in (self.out_of_fold, self.fitted)
        )

    def cautions(self, max_fpr: float) -> tuple[str, ...]:
        """Say where the threshold will not do what the user asked for."""
        found = []
        _, counts = self._ranked(self.out_of_fold)
        needed = normal_hosts_needed(max_fpr)
        if counts[-1] < needed:
            found.append(
                f"too few normal hosts to support --max-fpr {max_fpr:g}: {counts[-1]:,.0f} in"
                f" training, with near copies counted once, and it takes {needed:,}. To err towards"
                " not blocking, the threshold is set beyond all of them; add normal hosts,"
                " or raise --max-fpr"
            )
        if not (self.out_of_fold[self.is_spam] > self.threshold(max_fpr)).any():
            found.append(
                "no spam host passed the threshold in calibration, so this model will label few"
                " hosts spam, or none; add hosts or features, or raise --max-fpr"
            )
        return tuple(found)

    def _ranked(self, scores: Float64s) -> tuple[Float64s, Float64s]:
        """Return normal hosts' scores, highest first, and the count of such hosts down to each."""
        weights = (~self.is_spam).astype(float) if self.weights is None else self.weights
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        # Where the top scores come in clusters of k from one group, only every k-th is evidence.
        size = _cluster_size(self.groups[rows])
        counts = np.add.reduceat(weights[rows], np.arange(0, len(rows), size)).cumsum() / size
        return scores[rows[::size]], counts


def normal_hosts_needed(max_fpr: float, confidence: float = USUAL_MARGIN.confidence) -> int:
    """Count the normal hosts that it takes for their highest score to be a tolerance limit."""
    return math.ceil(math.log(1 - confidence) / math.log1p(-max_fpr))


def _cluster_size(ranked_groups: Int64s) -> int:
    """Return how many hosts each of the highest-scoring groups typically has at the top."""
    first_places = np.sort(np.unique(ranked_groups, return_index=True)[1])
    if len(first_places) > _TAIL_GROUPS:
        ranked_groups = ranked_groups[: first_places[_TAIL_GROUPS]]
    return int(np.median(np.unique(ranked_groups, return_counts=True)[1]))


def _tolerance_limit(
    descending: Float64s, counts: Float64s, max_fpr: float, margin: Margin
) -> float:
    """Return the score at the deepest rank that keeps to the rate, and at least 0.

    The k-th highest of n scores keeps to it if at least k of them fall in the top `max_fpr` of all
    normal hosts. That is a binomial probability, which is solved here for a fractional k.
    """
    hosts, needed = counts[-1], normal_hosts_needed(max_fpr, margin.confidence)
    if hosts < needed:
        return _beyond_the_highest(descending, hosts / needed)
    rank = 1 + bdtrik(1 - margin.confidence, hosts, max_fpr)
    rank = min(rank, margin.most_of_the_rate * max_fpr * hosts)
    return max(0.0, float(np.interp(rank, counts, descending)))


def _beyond_the_highest(descending: Float64s, rank: float) -> float:
    """Extend the scores to a rank below 1, taking the tail of their log-odds as exponential."""
    tail = np.arctanh(descending[:_TAIL_HOSTS].clip(-_ALMOST_ONE, _ALMOST_ONE))
    decay = max(_TAIL_ALLOWANCE * (tail - tail[-1]).mean(), _LEAST_DECAY)
    return max(float(descending[0]), math.tanh(max(tail[0], 0) - decay * math.log(rank)))
