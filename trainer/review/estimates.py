"""Estimate what a filter from the answers so far would block, with the threshold of `train`."""

from dataclasses import dataclass

import numpy as np

from trainer import unlabelled
from trainer.calibration import Calibration
from trainer.coverage import Coverage
from trainer.review.ranking import Ranking


@dataclass(frozen=True)
class Estimate:
    """Figures from scores of hosts that the weights had not seen."""

    known_spam: int
    known_spam_caught: int
    """Spam that the queue has not found is harder, so this errs high as a share of all spam."""
    unlabelled_blocked: int
    """How many of the whole table's unlabelled hosts would be blocked."""
    innocent_share: float
    """The share of normal hosts that would be blocked, on the high side."""


def estimate(ranking: Ranking, unlabelled_hosts: int, max_fpr: float) -> Estimate | None:
    """Return None while the labels are too few to tell."""
    known = ranking.known
    rows = known.labelled | known.sampled
    labelled, is_spam, scores = known.labelled[rows], known.is_spam[rows], ranking.scores[rows]
    if not ranking.is_cross_fitted or is_spam.all():
        return None
    weight = max(unlabelled_hosts / max((~labelled).sum(), 1), 1)
    coverage = Coverage(labelled, known.answered[rows], weight, skewed=True)
    calibration = Calibration(is_spam, ranking.learner.domains[rows], scores, scores)
    calibration = unlabelled.weighted(calibration, coverage, max_fpr)
    blocked = scores > calibration.threshold(max_fpr)
    normal = ~is_spam if calibration.weights is None else calibration.weights
    return Estimate(
        known_spam=int(is_spam.sum()),
        known_spam_caught=int((blocked & is_spam).sum()),
        unlabelled_blocked=round((blocked & ~labelled).sum() * weight),
        innocent_share=float(np.average(blocked, weights=normal)),
    )
