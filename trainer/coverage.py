"""Work out how well a table's labels cover its hosts, and add unlabelled hosts where they do not.

Hosts that were chosen by their score, or found on a list, are no sample of the crawl. Then the
table's unlabelled hosts stand for the crawl, and training takes them as normal.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spamicity.kernels import Bools, Int64s
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource

SKEWED_LABELS = (
    "the labelled hosts are too few or too unlike the table's other hosts to stand for the crawl,"
    " so its AUC and recall are unknown; to measure them, label a random sample"
)
MOST_UNLABELLED = 30_000
"""A larger crawl is sampled. At the default rate, this many put 60 hosts above the threshold."""

_NEGLIGIBLE_SHARE = 0.02
"""So few unlabelled hosts, such as the undecided ones, leave the labelled hosts as the crawl."""


@dataclass(frozen=True, eq=False)
class Coverage:
    """What is known of each host's label. Each array has one entry for each host."""

    labelled: Bools
    """False for a host that is only taken to be normal."""
    answered: Bools
    """Whether the label comes from the table or a label file, and not from a list."""
    unlabelled_weight: float = 1.0
    """How many of the table's unlabelled hosts each one here stands for."""
    skewed: bool = False
    """Whether the labelled hosts are no sample of the crawl."""

    @classmethod
    def complete(cls, table: LabelledHosts) -> Self:
        """Describe a table whose labelled hosts are all that there is to use."""
        return cls(np.ones(len(table.is_spam), bool), ~table.labelled_by(LabelSource.LIST))

    @property
    def unlabelled_hosts(self) -> int:
        """How many of the table's unlabelled hosts these hosts stand for."""
        return round(self.unlabelled_weight * int((~self.labelled).sum()))

    def take(self, rows: Int64s | Bools) -> Self:
        return replace(self, labelled=self.labelled[rows], answered=self.answered[rows])


def with_unlabelled(
    table: LabelledHosts, normal_hosts_wanted: float = 0
) -> tuple[LabelledHosts, Coverage]:
    """Return the hosts to work on: the labelled ones, then any unlabelled ones that are needed.

    They are needed if the labels are skewed, or have fewer than `normal_hosts_wanted`.
    """
    complete, rest = Coverage.complete(table), unlabelled_hosts(table)
    if rest is None or len(rest.is_spam) <= _NEGLIGIBLE_SHARE * len(table.is_spam):
        return table, complete
    # Sampling by a hash takes nearly the same hosts each night.
    sample = rest.take(np.sort(np.argsort(splits.host_keys(rest))[:MOST_UNLABELLED]))
    hosts, added = _stacked(table, sample), (0, len(sample.is_spam))
    labelled = np.pad(complete.labelled, added)
    skewed = _is_skewed(hosts, labelled, complete.answered[table.is_spam])
    if not skewed and (~table.is_spam).sum() >= normal_hosts_wanted:
        return table, complete
    weight = len(rest.is_spam) / len(sample.is_spam)
    return hosts, Coverage(labelled, np.pad(complete.answered, added), weight, skewed)


def unlabelled_hosts(table: LabelledHosts) -> LabelledHosts | None:
    """Return the table's unlabelled hosts as a table of normal hosts, or None if it has none."""
    rest = table.unlabelled
    if not rest:
        return None
    is_spam = np.zeros(len(rest), bool)
    return LabelledHosts(
        table.names, rest.features, is_spam, rest.hosts, table.feature_set, terms=rest.terms
    )


def _is_skewed(hosts: LabelledHosts, labelled: Bools, spam_is_answered: Bools) -> bool:
    from trainer.measure.resemblance import resemble  # It loads scikit-learn, which is slow.

    has_both_classes = len(np.unique(hosts.is_spam[labelled])) == 2
    return not (has_both_classes and spam_is_answered.mean() >= 0.5 and resemble(hosts, labelled))


def _stacked(first: LabelledHosts, second: LabelledHosts) -> LabelledHosts:
    added = len(second.is_spam)
    return replace(
        first,
        features=np.vstack([first.features, second.features]),
        is_spam=np.concatenate([first.is_spam, second.is_spam]),
        hosts=None if first.hosts is None else (*first.hosts, *(second.hosts or ())),
        terms=None if first.terms is None else (*first.terms, *(second.terms or ())),
        sources=None,
        corrected=None if first.corrected is None else np.pad(first.corrected, (0, added)),
    )
