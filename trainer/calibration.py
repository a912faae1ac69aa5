"""Choose the threshold above which a host is labelled spam."""

import math
from dataclasses import dataclass

import numpy as np

from spamicity.kernels import Bools, Float64s, Int64s

_TAIL_HOSTS, _TAIL_GROUPS = 20, 10
_TAIL_ALLOWANCE = 1.5
"""The tail is taken to be this much longer than it looks, to err towards not blocking."""
_LEAST_DECAY = 0.15
"""Tied scores show no tail at all, which is no proof that there is none."""
_ALMOST_ONE = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class Calibration:
    """The training hosts' labels and scores."""

    is_spam: Bools
    groups: Int64s
    out_of_fold: Float64s
    """Each under an ensemble that was fitted without its fold."""
    fitted: Float64s
    """Under the final ensemble."""

    def threshold(self, max_fpr: float) -> float:
        """Out-of-fold scores stand for new hosts, and nearly always decide.

        But new hosts also repeat rows that the final ensemble has learnt, and no fold's ensemble
        had. So it must keep to the rate on its own training hosts as well.
        """
        both = self.out_of_fold, self.fitted
        return max(threshold_for(self._of_normal_hosts(scores), max_fpr) for scores in both)

    def cautions(self, max_fpr: float) -> tuple[str, ...]:
        """Where the threshold will not do what the user asked for."""
        found = []
        normal_hosts = len(self._of_normal_hosts(self.out_of_fold))
        needed = normal_hosts_needed(max_fpr)
        if normal_hosts < needed:
            found.append(
                f"too few normal hosts to support --max-fpr {max_fpr:g}: {normal_hosts:,} in"
                f" training, with near copies counted once, and it takes {needed:,}. To err towards"
                " not blocking, the threshold is set beyond all of them; label more normal hosts,"
                " or raise --max-fpr"
            )
        if not (self.out_of_fold[self.is_spam] > self.threshold(max_fpr)).any():
            found.append(
                "no spam host passed the threshold in calibration, so this model will label few"
                " hosts spam, or none; add hosts or features, or raise --max-fpr"
            )
        return tuple(found)

    def _of_normal_hosts(self, scores: Float64s) -> Float64s:
        return independent(scores[~self.is_spam], self.groups[~self.is_spam])


def independent(scores: Float64s, groups: Int64s) -> Float64s:
    """Where the top scores come in clumps of k from one group, only every k-th is evidence."""
    order = np.argsort(-scores, kind="stable")
    ranked = groups[order]
    debuts = np.sort(np.unique(ranked, return_index=True)[1])
    top = ranked[: debuts[_TAIL_GROUPS]] if len(debuts) > _TAIL_GROUPS else ranked
    clump = int(np.median(np.unique(top, return_counts=True)[1]))
    return scores[order[::clump]]


def normal_hosts_needed(max_fpr: float) -> int:
    """With fewer, a new normal host outscores them all more often than `max_fpr`."""
    return math.ceil(1 / max_fpr) - 1


def threshold_for(normal_scores: Float64s, max_fpr: float) -> float:
    """The lowest threshold, from 0 up, that new normal hosts exceed at no more than `max_fpr`.

    A new host beats the k-th highest of n like it with probability k / (n + 1), or less if
    scores tie, since a tie is not spam.
    """
    descending = np.sort(normal_scores)[::-1]
    rank = (len(descending) + 1) * max_fpr
    if len(descending) < normal_hosts_needed(max_fpr):
        return _beyond_the_highest(descending, rank)
    return max(0.0, float(descending[max(1, int(rank)) - 1]))


def _beyond_the_highest(descending: Float64s, rank: float) -> float:
    """Extend the scores to a rank below 1, taking the tail of their log-odds as exponential."""
    tail = np.arctanh(descending[:_TAIL_HOSTS].clip(-_ALMOST_ONE, _ALMOST_ONE))
    decay = max(_TAIL_ALLOWANCE * (tail - tail[-1]).mean(), _LEAST_DECAY)
    return max(float(descending[0]), math.tanh(max(tail[0], 0) - decay * math.log(rank)))
