"""Accuracy on labelled hosts, with 95% intervals.

Hosts of one domain resemble each other, so they are worth less than as many strangers. Each
figure is a mean over hosts; its variance comes from the groups' summed deviations (for the AUC,
DeLong's method as Obuchowski extends it to clusters). The interval is Clopper and Pearson's for
the number of independent hosts that would give that variance (Korn and Graubard).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Float64s, Int64s
from spamicity.model import Estimate, Figures
from spamicity.model.figures import SkewedFigures, summary_rows
from spamicity.model.labels import labels_of
from spamicity.verdicts import SPAM

_TAIL = 0.025


class Mean(NamedTuple):
    value: float
    deviations: Float64s
    """Each host's influence on the value. Those of two models subtract, for a paired test."""


def figures(
    is_spam: Bools, spamicity: Float64s, threshold: float, groups: Int64s | None = None
) -> Figures:
    """Measure the `spam` label at this threshold. Without groups, each host is its own."""
    return figures_of_labels(is_spam, spamicity, labels_of(spamicity, threshold) == SPAM, groups)


def figures_of_labels(
    is_spam: Bools, spamicity: Float64s, blocked: Bools, groups: Int64s | None = None
) -> Figures:
    """Measure scores and the blocks that went with them against the true labels."""
    if is_spam.all() or not is_spam.any():
        raise SpamicityError(
            f"accuracy needs both classes, but there are {is_spam.sum():,} spam and "
            f"{(~is_spam).sum():,} normal hosts: label more hosts"
        )
    groups = np.arange(len(is_spam)) if groups is None else groups
    return Figures(
        spam_hosts=int(is_spam.sum()),
        normal_hosts=int((~is_spam).sum()),
        auc=auc_estimate(is_spam, spamicity, groups),
        recall=share(blocked[is_spam], groups[is_spam]),
        false_positive_rate=share(blocked[~is_spam], groups[~is_spam]),
        innocent_share=share(~is_spam[blocked], groups[blocked]) if blocked.any() else None,
    )


def describe(figures: Figures | SkewedFigures) -> str:
    """Write a line for each figure. The caller says which hosts they are from."""
    return "\n".join(f"  {name:<32}{text}" for name, text in summary_rows(figures).items())


def auc(is_spam: Bools, spamicity: Float64s) -> Mean:
    """Compute the chance that a spam host outscores a normal one, with half for a tie."""
    spam, normal = spamicity[is_spam], spamicity[~is_spam]
    outscored, outscored_by = _share_below(spam, normal), 1 - _share_below(normal, spam)
    value = float(outscored.mean())
    deviations = np.empty(len(is_spam))
    deviations[is_spam] = (outscored - value) / len(spam)
    deviations[~is_spam] = (outscored_by - value) / len(normal)
    return Mean(value, deviations)


def standard_error(deviations: Float64s, groups: Int64s) -> float:
    """Compute the standard error of a mean, with each group as one draw."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    return float(np.sqrt(totals @ totals))


def _share_below(scores: Float64s, others: Float64s) -> Float64s:
    ordered = np.sort(others)
    below, up_to = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
    return (below + up_to) / (2 * len(others))


def auc_estimate(is_spam: Bools, spamicity: Float64s, groups: Int64s) -> Estimate:
    """Compute the AUC with its interval."""
    value, deviations = auc(is_spam, spamicity)
    fewest = min(len(np.unique(groups[side])) for side in (is_spam, ~is_spam))
    hosts = _independent_hosts(value, standard_error(deviations, groups), fewest)
    # The variance of a handful of hosts is itself a guess, and often far too small.
    return _clopper_pearson(value, min(hosts, fewest**2))


def share(hits: Bools, groups: Int64s) -> Estimate:
    """Compute the share of true values with its interval."""
    value = float(hits.mean())
    error = standard_error((hits - value) / len(hits), groups)
    hosts = _independent_hosts(value, error, len(np.unique(groups)))
    return _clopper_pearson(value, min(hosts, len(hits)))


def _independent_hosts(value: float, error: float, without_variance: int) -> float:
    return value * (1 - value) / error**2 if error > 1e-12 else without_variance


def _clopper_pearson(value: float, hosts: float) -> Estimate:
    hits, misses = value * hosts, (1 - value) * hosts
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return Estimate(value=value, low=float(low), high=float(high))
