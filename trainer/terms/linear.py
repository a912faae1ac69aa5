"""Fit term weights by ridge regression, on terms that are scaled by their naive Bayes weights.

The scaling is Wang and Manning's ("Baselines and Bigrams", 2012). It lets a term that leans
strongly to one class take a large weight for a small penalty. Least squares ranked held-out hosts
better than the logistic or hinge loss did, as it keeps learning from every normal host.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from spamicity.kernels import Bools, Float32s, Float64s
from spamicity.model.terms import TermWeights
from trainer.terms.matrix import FEWEST_HOSTS, TermMatrix

PENALTY = 0.1
"""The ridge penalty, for rows whose mean squared length is 1."""
LEAST_SCALE = 1.0
"""The scale of a term that is equally common in both classes."""
_TOLERANCE = 0.01
_MOST_ITERATIONS = 40


def learn_weights(matrix: TermMatrix, is_spam: Bools) -> TermWeights:
    """Fit weights whose margins rank spam higher. The intercept is left to the caller."""
    values = matrix.values
    scales = _scales(values, is_spam)
    data = scales[values.indices]
    data *= values.data
    mean_square = float(np.einsum("i,i", data, data, dtype=np.float64)) / len(is_spam)
    if not mean_square:
        return TermWeights(matrix.keys[:0], scales[:0])
    ridge = Ridge(
        PENALTY * mean_square,
        solver="sparse_cg",
        tol=_TOLERANCE,
        max_iter=_MOST_ITERATIONS,
        copy_X=False,
    )
    scaled = csr_array((data, values.indices, values.indptr), shape=values.shape)
    weights = ridge.fit(scaled, is_spam.astype(np.float32)).coef_ * scales
    return TermWeights(matrix.keys[scales > 0], weights[scales > 0].astype(np.float32))


def _scales(values: csr_array, is_spam: Bools) -> Float32s:
    """Give each term the size of its log odds ratio, or 0 if too few of these hosts have it."""
    spam_share = is_spam.mean()
    if spam_share in (0, 1):
        return np.zeros(values.shape[1], np.float32)
    present = csr_array((np.ones_like(values.data), values.indices, values.indptr), values.shape)
    in_spam: Float64s = is_spam.astype(np.float32) @ present
    in_normal: Float64s = (~is_spam).astype(np.float32) @ present
    log_odds = np.log1p(in_spam / spam_share) - np.log1p(in_normal / (1 - spam_share))
    scales = (np.abs(log_odds) + LEAST_SCALE) * (in_spam + in_normal >= FEWEST_HOSTS)
    return np.asarray(scales, np.float32)
