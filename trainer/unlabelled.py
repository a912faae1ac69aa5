"""Decide how far each unlabelled host counts as normal when the threshold is set.

Counting them all is always safe, but then a crawl with much spam has almost nothing blocked.
Answers on hosts with similar scores show how many of them can really be innocent.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import binom

from spamicity.kernels import Bools, Float64s
from trainer.calibration import Calibration
from trainer.coverage import Coverage

_HIGH_SHARES = np.array([0.01, 0.03, 0.1, 0.3])
_SIGNIFICANCE = 0.02
_MOST_BINS = 1_000
_FEWEST_NORMAL_ANSWERS = 30
_TOP_ANSWERS, _TOP_SHARES, _MOST_EXCESS = 20, (0.02, 0.3), 1.6
_ALMOST_ONE = 1 - 1e-12
_MOST_SPAM_SHARE = 0.5


def weighted(calibration: Calibration, coverage: Coverage, max_fpr: float) -> Calibration:
    """Give the calibration the weights of the lowest threshold that the labels can justify."""
    if coverage.labelled.all():
        return calibration
    scores, is_spam = calibration.out_of_fold, calibration.is_spam
    unlabelled, answered = ~coverage.labelled, coverage.answered
    answered_normal = answered & ~is_spam

    weights = ~is_spam / coverage.unlabelled_weight
    weights[unlabelled] = 1
    chances = chance_of_normal(scores[unlabelled], scores[answered], is_spam[answered])
    at_random = not coverage.skewed and not _score_higher(scores[answered], scores[unlabelled])
    if at_random or _score_higher(scores[answered_normal], scores[unlabelled]):
        weights[unlabelled] = chances
    elif answered_normal.sum() >= _FEWEST_NORMAL_ANSWERS:
        # These hosts may have been picked for their known label. So the answers speak for others
        # only above the threshold that the normal ones would set alone.
        limit = replace(calibration, weights=answered_normal.astype(float)).threshold(max_fpr)
        if answered_normal.sum() < 1 / max_fpr:
            limit = max(limit, _end_of_bulk(scores[unlabelled], max_fpr))
        if _no_easier(scores[answered_normal], scores[is_spam], scores[unlabelled]):
            weights[unlabelled] = np.where(scores[unlabelled] > limit, chances, 1)
    return replace(calibration, weights=weights)


def cautions(calibration: Calibration, coverage: Coverage, threshold: float) -> tuple[str, ...]:
    """Say so if unlabelled hosts hold the threshold above most of the known spam."""
    scores = calibration.out_of_fold
    if coverage.labelled.all():
        return ()
    typical_spam = np.median(scores[calibration.is_spam])
    above = scores >= typical_spam
    unknown = (above & ~coverage.labelled).sum() * coverage.unlabelled_weight
    known_normal = (above & coverage.labelled & ~calibration.is_spam).sum()
    if typical_spam > threshold or unknown <= known_normal:
        return ()
    return (
        f"about {unknown:,.0f} unlabelled hosts score as high as typical spam, and the threshold"
        " stays high in case they are innocent; to block more, label some with `spamicity review`",
    )


def chance_of_normal(scores: Float64s, answer_scores: Float64s, answer_is_spam: Bools) -> Float64s:
    """Estimate, on the high side, the chance that a host with each of these scores is normal.

    This is the upper Venn-Abers predictor (Vovk and Petej, 2014): the isotonic regression of the
    answers on their scores, with the host itself added as one more normal answer.
    """
    edges = np.unique(answer_scores)
    edges = edges[:: 1 + len(edges) // _MOST_BINS]

    def hosts_below(some_scores: Float64s) -> Float64s:
        below = np.sort(some_scores).searchsorted(edges)
        return np.append(below, len(some_scores)).astype(float)

    answers, normal = hosts_below(answer_scores), hosts_below(answer_scores[~answer_is_spam])
    # shares[low, high] is for the answers from one edge up to another, with the added host.
    is_range = np.triu(np.ones((len(answers), len(answers)), bool))
    shares = (np.abs(normal - normal[:, None]) + 1) / (np.abs(answers - answers[:, None]) + 1)
    # An isotonic fit at a place is the minimum, over starts, of the maximum over ends.
    highest = np.maximum.accumulate(shares[:, ::-1], axis=1)[:, ::-1]
    chances: Float64s = np.where(is_range, highest, np.inf).min(axis=0)
    return chances[edges.searchsorted(scores)]


def _score_higher(answers: Float64s, unlabelled: Float64s) -> bool:
    """Tell whether more answers have high scores than chance explains, as after `review`."""
    cuts = np.quantile(unlabelled, 1 - _HIGH_SHARES)
    above = (answers[:, None] > cuts).sum(axis=0)
    return bool(binom.sf(above - 1, len(answers), _HIGH_SHARES).min() < _SIGNIFICANCE)


def _end_of_bulk(scores: Float64s, max_fpr: float) -> float:
    """Extend the middle of the scores to their top `max_fpr`, as an exponential in log-odds."""
    middle, upper = np.arctanh(np.quantile(scores, [0.5, 0.75]).clip(-_ALMOST_ONE, _ALMOST_ONE))
    return float(np.tanh(middle + (upper - middle) * np.log2(0.5 / max_fpr)))


def _no_easier(normal: Float64s, spam: Float64s, unlabelled: Float64s) -> bool:
    """Tell whether the normal answers score as high as the crawl's normal hosts.

    Well-known good sites do not. Then too many unlabelled hosts outscore the answers, even after
    taking away the crawl's spam, which is put at twice the share above the median spam score.
    """
    spam_share = min(2 * (unlabelled > np.median(spam)).mean(), _MOST_SPAM_SHARE)
    top_share = np.clip(_TOP_ANSWERS / len(normal), *_TOP_SHARES)
    cut = np.quantile(normal, 1 - top_share)
    normal_above = (unlabelled > cut).mean() - spam_share * (spam > cut).mean()
    return bool(normal_above / (1 - spam_share) <= _MOST_EXCESS * top_share)
