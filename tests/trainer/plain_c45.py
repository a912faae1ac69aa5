"""C4.5 the slow, obvious way: recursion, a fresh sort at each node, floats, and no cache."""

from dataclasses import dataclass
from math import log2, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from spamicity.model.forest import LEAF

TOLERANCE = 1e-6


class Branch(NamedTuple):
    feature: int
    threshold: float
    left: "Branch | int"
    right: "Branch | int"
    missing_left: bool


def shape_of(forest, node=0):
    """A forest's tree in the form that `PlainC45.tree` gives."""
    if forest.feature[node] == LEAF:
        return int(forest.value[node])
    return Branch(
        int(forest.feature[node]),
        float(forest.threshold[node]),
        shape_of(forest, forest.left[node]),
        shape_of(forest, forest.right[node]),
        bool(forest.missing_left[node]),
    )


def information(*parts):
    return sum(part * log2(sum(parts) / part) for part in parts if part)


def estimated_errors(is_spam):
    n, errors = len(is_spam), min(is_spam.sum(), (~is_spam).sum())
    if errors == 0:
        return n * (1 - 0.25 ** (1 / n))
    z, rate = NormalDist().inv_cdf(0.75), (errors + 0.5) / n
    margin = z * sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    return n * (rate + z * z / (2 * n) + margin) / (1 + z * z / n)


@dataclass
class PlainC45:
    features: np.ndarray
    is_spam: np.ndarray

    def tree(self, columns):
        rows = np.arange(len(self.is_spam))
        return self.prune(self.collapse(self.grow(rows, columns), rows), rows)

    def leaf(self, rows):
        return 1 if self.is_spam[rows].mean() > 0.5 else -1

    def sides(self, branch, rows):
        values = self.features[rows, branch.feature]
        left = np.where(np.isnan(values), branch.missing_left, values <= branch.threshold)
        return rows[left], rows[~left]

    def leaves(self, tree, rows):
        """The classes of the hosts that reach each leaf."""
        if not isinstance(tree, Branch):
            return [self.is_spam[rows]]
        left, right = self.sides(tree, rows)
        return self.leaves(tree.left, left) + self.leaves(tree.right, right)

    def split(self, rows, feature):
        """Gain, gain ratio and midpoint; None if there is no useful split."""
        pairs = zip(self.features[rows, feature].tolist(), self.is_spam[rows].tolist(), strict=True)
        known = sorted(pair for pair in pairs if not np.isnan(pair[0]))
        spam_before = np.cumsum([0, *(is_spam for _, is_spam in known)]).tolist()
        n, spam = len(known), spam_before[-1]
        best_gain, best_left, cuts = 0, 0, 0
        for left in range(1, n):
            too_small = min(left, n - left) < min(max(n / 20, 2), 25)
            if too_small or known[left - 1][0] == known[left][0]:
                continue
            cuts += 1
            left_spam, right_spam = spam_before[left], spam - spam_before[left]
            after = information(left_spam, left - left_spam)
            after += information(right_spam, n - left - right_spam)
            gain = (information(spam, n - spam) - after) / len(rows)
            if gain > best_gain + TOLERANCE:
                best_gain, best_left = gain, left
        gain = best_gain - log2(max(cuts, 1)) / len(rows)
        if gain <= TOLERANCE:
            return None
        split_information = information(best_left, n - best_left, len(rows) - n) / len(rows)
        return gain, gain / split_information, (known[best_left - 1][0] + known[best_left][0]) / 2

    def grow(self, rows, columns):
        splits = {feature: split for feature in columns if (split := self.split(rows, feature))}
        if not splits:
            return self.leaf(rows)
        average = np.mean([gain for gain, _, _ in splits.values()])
        best_ratio = 0
        for feature, (gain, ratio, midpoint) in splits.items():
            if gain >= average - 1e-3 and ratio > best_ratio + TOLERANCE:
                best_ratio, branch = ratio, self.branch(rows, feature, midpoint)
        return self.rebuilt(branch, rows, lambda _, side: self.grow(side, columns))

    def branch(self, rows, feature, midpoint):
        column = self.features[:, feature].astype(float)
        threshold = float(column[column <= midpoint].max())
        values, is_spam = column[rows], self.is_spam[rows]
        missing = is_spam[np.isnan(values)].mean() if np.isnan(values).any() else 0
        left, right = is_spam[values <= threshold].mean(), is_spam[values > threshold].mean()
        return Branch(int(feature), threshold, 0, 0, abs(left - missing) <= abs(right - missing))

    def rebuilt(self, branch, rows, make):
        left, right = self.sides(branch, rows)
        return branch._replace(left=make(branch.left, left), right=make(branch.right, right))

    def collapse(self, tree, rows):
        def mistakes(tree):
            return sum(min(leaf.sum(), (~leaf).sum()) for leaf in self.leaves(tree, rows))

        if mistakes(tree) >= mistakes(self.leaf(rows)):
            return self.leaf(rows)
        return self.rebuilt(tree, rows, self.collapse)

    def prune(self, tree, rows):
        def errors(tree):
            return sum(map(estimated_errors, self.leaves(tree, rows)))

        if not isinstance(tree, Branch):
            return self.leaf(rows)
        tree = self.rebuilt(tree, rows, self.prune)
        left, right = self.sides(tree, rows)
        larger = tree.left if len(left) > len(right) else tree.right
        if errors(self.leaf(rows)) <= min(errors(tree), errors(larger)) + 0.1 + TOLERANCE:
            return self.leaf(rows)
        if errors(larger) <= errors(tree) + 0.1 + TOLERANCE:
            return self.prune(larger, rows)
        return tree
