"""The classifiers that the papers compare themselves with. None is part of the product."""

import numpy as np
from scipy.special import xlogy
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC

from spamicity.model import Ensemble
from trainer.paper.c45 import Grower, grow

ROUNDS = 10
"""Of bagging and of boosting, as in Weka."""


def c45_votes(features, is_spam, others):
    return Ensemble(grow(features, is_spam), "votes").spamicity(others)


def bagging(features, is_spam, others, rng):
    samples = rng.integers(len(is_spam), size=(ROUNDS, len(is_spam)))
    return np.mean([c45_votes(features[rows], is_spam[rows], others) for rows in samples], axis=0)


def adaboost(features, is_spam, others, rng):
    """AdaBoost.M1, by resampling, since our trees take no weights."""
    hosts = len(is_spam)
    weights, total = np.full(hosts, 1 / hosts), np.zeros(len(others))
    for _ in range(ROUNDS):
        rows = rng.choice(hosts, hosts, p=weights)
        votes = c45_votes(features[rows], is_spam[rows], np.vstack([features, others]))
        wrong = (votes[:hosts] > 0) != is_spam
        error = weights[wrong].sum()
        if not 0 < error < 0.5:
            return total if total.any() else votes[hosts:]
        total += np.log((1 - error) / error) * votes[hosts:]
        weights /= np.where(wrong, 2 * error, 2 * (1 - error))
    return total


# Each of the next three learns from (features, is_spam) and returns a function of
# (subsets, other hosts), which gives (subsets, hosts) scores. Above 0 means spam.


def bayesian_network(features, is_spam):
    """Weka's default network is naive Bayes on features discretised by description length."""
    cuts = [_mdl_cuts(column, is_spam) for column in features.T]
    evidence = []
    for column, edges in zip(features.T, cuts, strict=True):
        bins = np.searchsorted(edges, column)
        spam, normal = (
            np.bincount(bins[rows], minlength=len(edges) + 1) + 0.5 for rows in (is_spam, ~is_spam)
        )
        evidence.append(np.log(spam / spam.sum()) - np.log(normal / normal.sum()))
    prior = np.log(is_spam.sum() / (~is_spam).sum())

    def scores(subsets, others):
        columns = zip(evidence, cuts, others.T, strict=True)
        return prior + subsets @ [odds[np.searchsorted(edges, x)] for odds, edges, x in columns]

    return scores


def c45(features, is_spam):
    grower = Grower(features, is_spam, np.arange(len(is_spam)), cache_bytes=50_000_000)
    return lambda subsets, others: grower.votes(subsets, np.ascontiguousarray(others.T))


def svm(features, is_spam):
    """Linear, with hinge loss and C = 1, on features scaled to [0, 1], as Weka's SMO is."""
    scaler = MinMaxScaler().fit(features)
    scaled = scaler.transform(features).astype(np.float64)

    def scores(subsets, others):
        others = scaler.transform(others)
        machine = LinearSVC(loss="hinge", tol=0.1, max_iter=10_000, random_state=0)
        return np.array(
            [machine.fit(scaled[:, s], is_spam).decision_function(others[:, s]) for s in subsets]
        )

    return scores


def _mdl_cuts(values, is_spam):
    """Fayyad and Irani's discretisation: cut while the gain pays for describing the cut."""
    order = np.argsort(values)
    values, is_spam, n = values[order], is_spam[order], len(values)
    lefts = np.flatnonzero(np.diff(values) > 0) + 1
    if not len(lefts):
        return []
    spam, left_spam = is_spam.sum(), np.cumsum(is_spam)[lefts - 1]
    after = _information(lefts, left_spam) + _information(n - lefts, spam - left_spam)
    left, gain = lefts[after.argmin()], _information(n, spam) - after.min()

    def description(labels):
        return len(set(labels)) * _information(len(labels), labels.sum()) / len(labels)

    sides = description(is_spam[:left]) + description(is_spam[left:])
    if gain <= np.log2(len(lefts)) + np.log2(7) - description(is_spam) + sides:
        return []
    below, above = (_mdl_cuts(values[s], is_spam[s]) for s in (slice(left), slice(left, n)))
    return [*below, values[left - 1 : left + 1].mean(), *above]


def _information(n, spam):
    return (xlogy(n, n) - xlogy(spam, spam) - xlogy(n - spam, n - spam)) / np.log(2)
