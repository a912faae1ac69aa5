"""From records to verdicts. Every way of scoring goes through here, so none can disagree."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from spamicity import explain
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model import Model, Terms
from spamicity.model.labels import LabelRule
from spamicity.overrides import Overrides
from spamicity.records.batches import Batch, Unscored
from spamicity.records.decoding import Decoder
from spamicity.records.json_record import DELETION
from spamicity.records.messages import Messages
from spamicity.records.packed import Layout
from spamicity.records.python_values import record_text
from spamicity.verdicts import (
    LABELS,
    NORMAL,
    SPAM,
    Override,
    RecordId,
    Reject,
    Tombstone,
    Verdict,
)

Explain = Literal["none", "spam", "all"]

_RECORDS_IN_A_BATCH = 2048


@dataclass(frozen=True)
class Judgement:
    """A batch's outcomes, and the same as arrays. The arrays have an entry a record."""

    outcomes: list[Verdict | Reject | Tombstone]
    scored: Bools
    """Where this is false the outcome is no verdict, and the other arrays hold filler."""
    hosts: list[str]
    values: Float32s
    spamicity: Float64s
    labels: Int64s
    """Indexes into LABELS, overrides applied."""
    overridden: dict[int, Override]
    """By position, for the verdicts that an override decided."""
    terms: Terms | None = None


class Scorer:
    """A model made ready to score. It may be shared between threads."""

    def __init__(
        self, model: Model, overrides: Overrides | None = None, explain: Explain = "none"
    ) -> None:
        self.model = model
        self.overrides = overrides
        self._explain = explain
        self._decoder = Decoder(model)
        self._rule = LabelRule(model)

    def score(
        self, records: Iterable[Mapping[str, object] | bytes | str]
    ) -> list[Verdict | Reject]:
        """Give one outcome for each record, in order. A record is a mapping, or JSON."""
        if isinstance(records, Mapping | bytes | str):
            raise TypeError("score takes several records; put a single one in a list")
        outcomes = []
        texts = map(record_text, records)
        for batch in iter(lambda: list(islice(texts, _RECORDS_IN_A_BATCH)), []):
            outcomes += self.judge_messages(Messages.of_values(batch), {}).outcomes
        return [DELETION if isinstance(outcome, Tombstone) else outcome for outcome in outcomes]

    def score_table(
        self,
        names: Iterable[str],
        features: ArrayLike,
        hosts: Iterable[str],
        ids: Iterable[RecordId] | None = None,
        feature_set: str | None = None,
        terms: Iterable[str | bytes | None] | None = None,
    ) -> list[Verdict | Reject]:
        """Give one outcome for each row of `features`, which is (hosts, names). NaN is missing.

        A data frame is read by its own column names, its `terms` column included.
        """
        judgement = self.judge_table(names, features, hosts, ids, feature_set, terms)
        return cast(list[Verdict | Reject], judgement.outcomes)

    def judge_table(
        self,
        names: Iterable[str],
        features: ArrayLike,
        hosts: Iterable[str] | None = None,
        ids: Iterable[RecordId] | None = None,
        feature_set: str | None = None,
        terms: Iterable[str | bytes | None] | None = None,
    ) -> Judgement:
        """Do what `score_table` does, and give the outcomes as arrays too."""
        return self._judge(self._decoder.table(names, features, hosts, ids, feature_set, terms))

    def judge_messages(
        self,
        messages: Messages,
        layouts: Mapping[str, Layout],
        observed_at: Iterable[int] | None = None,
    ) -> Judgement:
        """Judge Kafka messages: JSON records, packed records and tombstones."""
        return self._judge(self._decoder.messages(messages, layouts), observed_at)

    def with_overrides(self, overrides: Overrides | None) -> Self:
        """Give a scorer with other overrides. It shares the compiled model, so this is cheap."""
        twin = copy.copy(self)
        twin.overrides = overrides
        return twin

    def warm(self) -> None:
        """Compile the kernels now, so that no batch waits for that."""
        self._decoder.warm()
        self._rule.warm()
        if self._explain != "none":
            explain.reasons(
                self.model, np.zeros((1, len(self.model.used_features)), np.float32), [b"warm"]
            )

    def _judge(self, batch: Batch, observed_at: Iterable[int] | None = None) -> Judgement:
        spamicity, labels, missing, rejects = self._rule.apply(batch.values, batch.terms)
        unscored: Unscored = {**rejects, **batch.unscored}

        matches = self.overrides.matches(batch.hosts) if self.overrides else {}
        overridden = {row: match for row, match in matches.items() if row not in unscored}
        for row, override in overridden.items():
            labels[row] = NORMAL if override == "allow" else SPAM

        version = self.model.manifest.version
        times: Iterable[int | None] = repeat(None) if observed_at is None else observed_at
        columns = batch.hosts, batch.ids, labels.tolist(), spamicity.tolist(), missing.tolist()
        verdicts = [
            Verdict(
                host=host,
                id=id,
                label=LABELS[label],
                spamicity=score,
                model=version,
                observed_at=time,
                missing=count,
            )
            for host, id, label, score, count, time in zip(*columns, times, strict=False)
        ]
        for row, override in overridden.items():
            verdicts[row].override = override

        scored = np.ones(len(verdicts), bool)
        scored[list(unscored)] = False
        if self._explain != "none":
            explained = scored if self._explain == "all" else scored & (labels == SPAM)
            self._add_reasons(verdicts, batch, np.flatnonzero(explained).tolist())

        outcomes = cast(list[Verdict | Reject | Tombstone], verdicts)
        for row, outcome in unscored.items():
            outcomes[row] = outcome
        return Judgement(
            outcomes, scored, batch.hosts, batch.values, spamicity, labels, overridden, batch.terms
        )

    def _add_reasons(self, verdicts: list[Verdict], batch: Batch, rows: list[int]) -> None:
        terms = None if batch.terms is None else [batch.terms[row] for row in rows]
        explained = explain.reasons(self.model, batch.values[rows], terms)
        for row, reasons in zip(rows, explained, strict=True):
            verdicts[row].reasons = reasons
