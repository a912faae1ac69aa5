"""Stack term weights onto boosted trees.

Three models learn side by side: weights for all terms, weights for words alone, and the trees.
Markup usually says most, but where it says nothing, it hides what the words say. Logistic
regression on the three out-of-fold margins finds how much each should count. Their sum is still
linear in the terms, so the result is one set of term weights beside the trees.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model import Ensemble, Terms
from spamicity.model.terms import TermWeights
from trainer.terms.linear import learn_weights
from trainer.terms.matrix import TermMatrix

MOST_HOSTS = 50_000
"""Term weights learn from a sample of this many hosts at most, which bounds time and memory."""

_USUAL_MIX = np.array([1, 0, 0.2])
"""How much the three margins count, in standard deviations, until the hosts show otherwise."""
_MIX_PENALTY = 20
"""The penalty for leaving the usual mix. A few dozen spam hosts cannot place three weights well."""
_LEAST_WEIGHT = 1e-3
_LOW_QUANTILE = 0.02
_FAR_BELOW = 0.75


class Blend(NamedTuple):
    """How the three margins add up to one, which is 0 at even odds for balanced classes."""

    weights: Float64s
    intercept: float

    def apply(self, margins: Float64s) -> Float64s:
        return margins @ self.weights + self.intercept


@dataclass(frozen=True, eq=False)
class Stack:
    """The three models, before they are blended."""

    all_terms: TermWeights
    words: TermWeights
    trees: Ensemble

    def margins(self, features: Float32s, terms: Terms) -> Float64s:
        """Return (hosts, 3) margins."""
        of_terms = [weights.margins(terms) for weights in (self.all_terms, self.words)]
        return np.column_stack([*of_terms, self.trees.compiled.totals(features)])

    def blended(self, blend: Blend, required: bool, least_known_share: float) -> Ensemble:
        """Make one ensemble whose margin is the blend. Its first tree carries the intercept."""
        of_all_terms, of_words, of_trees = blend.weights.tolist()
        forest, keys = self.trees.forest, self.all_terms.keys
        value = forest.value * of_trees
        first_tree_end = [*forest.roots, len(value)][1]
        value[:first_tree_end] += blend.intercept
        weights = of_all_terms * self.all_terms.weights + of_words * self.words.weights_of(keys)
        term_weights = TermWeights(keys, weights, required, least_known_share)
        return Ensemble(
            replace(forest, value=value), "margins", term_weights if len(keys) else None
        )


@dataclass(frozen=True, eq=False)
class TermLearner:
    """The training hosts' terms, made ready to learn from in fold after fold."""

    rows: Int64s
    """The hosts that the matrix holds."""
    is_spam: Bools
    matrix: TermMatrix

    @classmethod
    def of(cls, terms: Terms, is_spam: Bools, rng: np.random.Generator) -> Self:
        rare, common = sorted([np.flatnonzero(is_spam), np.flatnonzero(~is_spam)], key=len)
        rare = rng.permutation(rare)[: MOST_HOSTS // 2]
        rows = np.sort(np.concatenate([rare, rng.permutation(common)[: MOST_HOSTS - len(rare)]]))
        return cls(rows, is_spam[rows], TermMatrix.of([terms[row] for row in rows]))

    def stack_onto(self, trees: Ensemble, rows: Int64s) -> Stack:
        """Learn both sets of term weights from these rows, on which the trees were grown."""
        chosen = np.isin(self.rows, rows)
        matrix = self.matrix if chosen.all() else self.matrix.take(chosen)
        is_spam = self.is_spam[chosen]
        all_terms = learn_weights(matrix, is_spam)
        return Stack(all_terms, learn_weights(matrix.without_markup(), is_spam), trees)


def least_known_share(known_shares: Float64s, is_spam: Bools) -> float:
    """Set the limit well below the out-of-fold shares of both classes, and at most at a half."""
    by_class = (known_shares[rows & ~np.isnan(known_shares)] for rows in (is_spam, ~is_spam))
    lows = [np.quantile(shares, _LOW_QUANTILE) for shares in by_class if len(shares)]
    return float(min(_FAR_BELOW * min(lows, default=0), 0.5))


def fit_blend(margins: Float64s, is_spam: Bools) -> Blend:
    """Fit a blend to (hosts, 3) margins, each from models that did not learn from that host."""
    deviations = margins.std(axis=0)
    deviations[deviations < 1e-6] = np.inf  # A model that tells no hosts apart gets no weight.
    standard = (margins - margins.mean(axis=0)) / deviations

    # The last column is ten times as long, so moving along the usual mix costs almost nothing.
    directions = np.column_stack([np.eye(3), 10 * _USUAL_MIX])
    mixer = LogisticRegression(C=1 / _MIX_PENALTY).fit(standard @ directions, is_spam)
    mix = np.maximum(directions @ mixer.coef_[0], _LEAST_WEIGHT)

    # Platt's scaling, in which each class counts for as many hosts as the smaller one has.
    sizes = np.bincount(is_spam)
    platt = LogisticRegression(class_weight=dict(enumerate(sizes.min() / sizes)))
    slope = max(platt.fit((standard @ mix)[:, None], is_spam).coef_[0, 0], _LEAST_WEIGHT)
    weights = slope * mix / deviations
    return Blend(weights, float(platt.intercept_[0] - margins.mean(axis=0) @ weights))
