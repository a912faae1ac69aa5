"""Find the hosts on which a registry's models may be wrong, in one pass over the whole table."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple, Self

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Float64s
from spamicity.model import Model
from spamicity.records.texts import TERMS
from spamicity.registry import Registry
from spamicity.scorer import Judgement, Scorer
from spamicity.tables import Rows
from spamicity.tables.batches import Notice
from spamicity.verdicts import SPAM, Reject, Verdict
from trainer.review.crawl import Host

_MOST_HOSTS, _MOST_OF_A_DOMAIN = 2_000, 20


class _Entry(NamedTuple):
    priority: float
    host: Host


class Shortlist:
    """Keeps the hosts with the highest priorities, and lets no domain crowd out the others."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._lowest = -np.inf

    def offer(self, rows: Rows, chosen: Bools, priorities: Float64s) -> None:
        for row in np.flatnonzero(chosen & (priorities > self._lowest)).tolist():
            self._entries.append(_Entry(priorities[row], Host.of(rows, row)))
        if len(self._entries) > 2 * _MOST_HOSTS:
            self._trim()

    def hosts(self, first: Container[str] = ()) -> list[Host]:
        """List the hosts by priority, with those of these names before the others."""
        self._trim()
        hosts = (entry.host for entry in self._entries)
        return sorted(hosts, key=lambda host: host.name not in first)

    def _trim(self) -> None:
        kept, of_domain = [], Counter[str]()
        for entry in sorted(self._entries, key=lambda entry: -entry.priority):
            of_domain[entry.host.domain] += 1
            if of_domain[entry.host.domain] <= _MOST_OF_A_DOMAIN:
                kept.append(entry)
        self._entries = kept[:_MOST_HOSTS]
        if len(kept) >= _MOST_HOSTS:
            self._lowest = self._entries[-1].priority


class Disputes:
    """The current model, perhaps a rival, and the hosts that are worth a second look."""

    def __init__(self, current: Model, rival: Model | None) -> None:
        self.current, self.rival = current, rival
        self.blocked = Shortlist()
        """The hosts that the current model blocks, those nearest to its threshold first."""
        self.disagreed = Shortlist()
        """The hosts that only one of the models blocks, the widest gap in score first."""
        self._scorers = [Scorer(model) for model in (current, rival) if model]
        self._explainers = [Scorer(scorer.model, explain="all") for scorer in self._scorers]
        self._scored = self._rejected = 0
        self._cause = ""

    @classmethod
    def of(cls, registry: Registry, candidate: str | None) -> Self:
        """Take as the rival the candidate, else the shadow, else a newer model than the current."""
        current, pointer = registry.load(), registry.pointer()
        newest = registry.manifests()[-1].version
        version = candidate or pointer.shadow or (None if newest in pointer.promoted else newest)
        return cls(current, registry.load(version) if version else None)

    def observe(self, rows: Rows) -> None:
        """Score a batch of the table, and keep its best candidates."""
        if not rows.hosts:
            return
        current, *others = (self._judge(scorer, rows) for scorer in self._scorers)
        blocked = current.scored & (current.labels == SPAM)
        self.blocked.offer(rows, blocked, -current.spamicity)
        for other in others:
            differs = current.scored & other.scored & (blocked != (other.labels == SPAM))
            self.disagreed.offer(rows, differs, np.abs(current.spamicity - other.spamicity))
        scored = np.logical_and.reduce([each.scored for each in (current, *others)])
        self._scored += int(scored.sum())
        self._rejected += int((~scored).sum())

    def report(self, notice: Notice) -> None:
        """Count the rows that a model refused. Raises SpamicityError if that is all of them."""
        if not self._scored:
            raise SpamicityError(f"the registry's models can score no row here: {self._cause}")
        if self._rejected:
            notice(f"rows that a model could not score: {self._rejected:,}, as in: {self._cause}")
        for scorer in self._explainers:
            scorer.warm()

    def verdicts(self, host: Host) -> list[Verdict]:
        """Give the current model's verdict and then the rival's, with reasons."""
        outcomes = [
            scorer.score_table(
                host.feature_names,
                host.features[None],
                [host.name],
                feature_set=scorer.model.manifest.feature_set,
                terms=[host.terms],
            )[0]
            for scorer in self._explainers
        ]
        return [outcome for outcome in outcomes if isinstance(outcome, Verdict)]

    def _judge(self, scorer: Scorer, rows: Rows) -> Judgement:
        judgement = scorer.judge_table(
            rows.names, rows.features, rows.hosts, None, rows.feature_set, rows.texts.get(TERMS)
        )
        refusal = judgement.outcomes[int(judgement.scored.argmin())]
        if isinstance(refusal, Reject):
            self._cause = refusal.detail
        return judgement
