"""Fit term weights by ridge regression, on terms that are scaled by their naive Bayes weights.

The scaling is Wang and Manning's ("Baselines and Bigrams", 2012). It lets a term that leans
strongly to one class take a large weight for a small penalty. Least squares ranked held-out hosts
better than the logistic or hinge loss did, as it keeps learning from every normal host.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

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
    scaled = csr_array((data, values.indices, values.indptr), shape=values.shape)
    weights = ridge(scaled, is_spam.astype(np.float32), PENALTY * mean_square) * scales
    return TermWeights(matrix.keys[scales > 0], weights[scales > 0].astype(np.float32))


def ridge(rows: csr_array, targets: Float32s, penalty: float) -> Float32s:
    """Fit ridge regression with an intercept by conjugate gradients, and return its weights.

    scikit-learn's does the same, but holds the GIL while it centres the rows, which stalls review.
    """
    means = np.full(len(targets), 1 / len(targets), np.float32) @ rows
    centred = LinearOperator(
        rows.shape,
        matvec=lambda weights: rows @ weights - means @ weights,
        rmatvec=lambda errors: errors @ rows - means * errors.sum(),
        dtype=np.float32,
    )
    targets = targets - targets.mean()
    if rows.shape[1] > rows.shape[0]:  # The dual problem is then the smaller one.
        return np.asarray(centred.T @ _solve(centred @ centred.T, penalty, targets))
    return _solve(centred.T @ centred, penalty, centred.T @ targets)


def _solve(gram: LinearOperator, penalty: float, targets: Float32s) -> Float32s:
    penalised = LinearOperator(gram.shape, lambda x: gram @ x + penalty * x, dtype=np.float32)
    return np.asarray(cg(penalised, targets, rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)[0])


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
