"""Learn from the answers so far, and put the other hosts in the order in which to ask about them.

The model is the linear one of `trainer.terms`, with further columns for unusually high, low and
missing features. Unlabelled hosts count as normal. Each host is scored by weights that were fitted
without its domain, so unlabelled spam cannot hide behind its own wrong label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from spamicity import explain
from spamicity.columns import select
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model.terms import TermWeights
from spamicity.verdicts import Reason
from trainer.data import splits
from trainer.data.labelled import LabelSource
from trainer.data.labels import Label
from trainer.review.crawl import Host
from trainer.terms.linear import learn_weights
from trainer.terms.matrix import TermMatrix

FEWEST_SPAM_DOMAINS = 10
"""With fewer, no fold can spare any, and nothing can be estimated."""

_MOST_UNLABELLED_TO_FIT = 6_000
_LOW, _HIGH = (0.02, 0.1, 0.3), (0.7, 0.9, 0.98)
_FEATURE_VALUE = 0.3
"""The value of a feature's column, which is about that of a term."""
_TOP_REASONS = 4
_DEPTHS = (1.13 ** np.arange(80)).astype(int)
"""How far down the scores to look after each number of spam answers: twice as far after six."""
_SAMPLED_DEPTHS = 5
_ABOVE_FOR_EACH_BELOW = 2
_NORMAL_ANSWERS_AT_BORDER = 3


class Known(NamedTuple):
    """What is known of a learner's hosts. Each array has one entry for each host."""

    labelled: Bools
    is_spam: Bools
    answered: Bools
    """Whether the label was given to this very host, and not by a list."""
    sampled: Bools
    """Whether the host is in the random sample, and was not added by a search or a model."""


class Learner:
    """Some hosts, made ready to learn from again and again. The first `sampled` are the sample."""

    def __init__(self, hosts: Sequence[Host], sampled: int) -> None:
        self.hosts, self._sampled = hosts, sampled
        layouts = {host.feature_names for host in hosts}
        self.names = tuple(sorted({name for names in layouts for name in names}))
        features = np.vstack([self.features_of(host) for host in hosts])
        filled = np.where(np.isfinite(features).any(axis=0), features, 0)
        self._cuts = np.nanquantile(filled, [*_LOW, *_HIGH], axis=0, method="nearest")
        self._terms = TermMatrix.of([host.terms for host in hosts])
        unusual = sparse.csr_array(self.unusual(features).reshape(len(hosts), -1))
        self._unusual = unusual * np.float32(_FEATURE_VALUE)
        self.domains = splits.domain_hashes(host.name for host in hosts)

    def features_of(self, host: Host) -> Float32s:
        return select(host.features[None], host.feature_names, self.names)

    def unusual(self, features: Float32s) -> Bools:
        """Give (hosts, tests, features): whether each is below or above each cut, or missing."""
        column, lows = features[:, None], len(_LOW)
        return np.hstack([column < self._cuts[:lows], column > self._cuts[lows:], np.isnan(column)])

    def learn(self, labels: Mapping[str, Label]) -> "Ranking | None":
        """Fit the model and score every host. That takes at least one spam host."""
        known = self._known(labels)
        if not known.is_spam.any() or known.is_spam.all():
            return None
        is_cross_fitted = len(np.unique(self.domains[known.is_spam])) >= FEWEST_SPAM_DOMAINS
        stand_ins = known.sampled & ~known.labelled
        stand_ins &= stand_ins.cumsum() <= _MOST_UNLABELLED_TO_FIT
        margins, folds = np.zeros(len(self.hosts)), []
        for fold in range(splits.FOLDS):
            held_out = self.domains % splits.FOLDS == fold
            rows = (known.labelled | stand_ins) & ~held_out
            rows |= known.is_spam & (not is_cross_fitted)
            terms, features = self._fit(rows, known.is_spam[rows])
            of_all_hosts = self._terms.values @ terms + self._unusual @ features
            centre = float(np.median(of_all_hosts))
            margins[held_out] = of_all_hosts[held_out] - centre
            folds.append(_Fold(TermWeights(self._terms.keys, terms), features, centre))
            folds[-1].terms.warm()
        scores = np.tanh(margins)
        return Ranking(self, known, scores, asking_order(scores, known), folds, is_cross_fitted)

    def _fit(self, rows: Bools, is_spam: Bools) -> list[Float32s]:
        """Return the weights of the terms' columns, and those of the features' columns."""
        values = sparse.hstack([self._terms.values[rows], self._unusual[rows]], format="csr")
        numbers = np.arange(1, values.shape[1] + 1, dtype=np.uint32)  # No key may be 0.
        fitted = learn_weights(TermMatrix(numbers, values), is_spam)
        weights = np.zeros(len(numbers), np.float32)
        weights[fitted.keys - 1] = fitted.weights
        return np.split(weights, [len(self._terms.keys)])

    def _known(self, labels: Mapping[str, Label]) -> Known:
        found = [labels.get(host.name) for host in self.hosts]
        return Known(
            labelled=np.array([label is not None for label in found]),
            is_spam=np.array([bool(label and label.is_spam) for label in found]),
            answered=np.array(
                [bool(label and label.source != LabelSource.LIST) for label in found]
            ),
            sampled=np.arange(len(found)) < self._sampled,
        )


class _Fold(NamedTuple):
    terms: TermWeights
    features: Float32s
    centre: float


@dataclass(frozen=True, eq=False)
class Ranking:
    """What a learner made of some labels. It never changes, so threads may share it."""

    learner: Learner
    known: Known
    scores: Float64s
    order: Int64s
    """The unlabelled hosts, in the order in which to ask about them."""
    folds: list[_Fold]
    is_cross_fitted: bool
    """Whether the spam hosts too were scored by weights that had not seen them."""

    def explain(self, host: Host) -> tuple[float, list[Reason]]:
        """Give the share of the sample that scores below any host, and the strongest reasons."""
        fold = self.folds[splits.domain_hashes([host.name])[0] % splits.FOLDS]
        values = self.learner.features_of(host)
        tests = self.learner.unusual(values)[0]
        amounts = (tests * fold.features.reshape(tests.shape)).sum(axis=0) * _FEATURE_VALUE
        score = np.tanh(fold.terms.margins([host.terms])[0] + amounts.sum() - fold.centre)
        reasons = next(explain.term_reasons(fold.terms, [host.terms], _TOP_REASONS))
        for column in np.argsort(-np.abs(amounts))[:_TOP_REASONS]:
            value = None if np.isnan(values[0, column]) else float(values[0, column])
            if amounts[column]:
                reasons.append(Reason(self.learner.names[column], value, float(amounts[column])))
        reasons.sort(key=lambda reason: -abs(reason.contribution))
        return float((self.scores[self.known.sampled] < score).mean()), reasons


def asking_order(scores: Float64s, known: Known) -> Int64s:
    """Order the unlabelled hosts, taking turns between those above and those below the border.

    The border is where normal answers begin. A random sample above it shows the threshold how few
    of those hosts are innocent. The hosts just below it are the hardest to tell, and lead to new
    kinds of spam. Where spam is rare, few hosts are above it, and the highest score comes first.
    """
    rows = np.flatnonzero(~known.labelled)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    normal = np.sort(scores[known.answered & ~known.is_spam])
    spam_answers = min(int((known.answered & known.is_spam).sum()), len(_DEPTHS) - 1)
    if len(normal) < _NORMAL_ANSWERS_AT_BORDER:
        # Until normal answers show the border, each host comes from further down than the last.
        depths = np.append(0, _DEPTHS[spam_answers:])
        places = np.unique(depths[depths < len(rows) / 2])
        return np.concatenate([rows[places], np.delete(rows, places)])
    above = int((scores[rows] > normal[-_NORMAL_ANSWERS_AT_BORDER]).sum())
    # While few answers are spam, the border itself is in doubt.
    above = min(above, _SAMPLED_DEPTHS * _DEPTHS[spam_answers])
    rows[:above].sort()  # The hosts are stored in a random order.
    turns = np.append(np.arange(above) / _ABOVE_FOR_EACH_BELOW, np.arange(len(rows) - above) + 0.5)
    return rows[np.argsort(turns, kind="stable")]
