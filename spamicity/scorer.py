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
from spamicity.model import Ensemble, Model
from spamicity.overrides import Overrides
from spamicity.records.batches import Batch, Unscored
from spamicity.records.decoding import Decoder
from spamicity.records.messages import Messages
from spamicity.records.packed import Layout
from spamicity.records.python_values import record_text
from spamicity.verdicts import (
    LABELS,
    NORMAL,
    SPAM,
    SUSPECT,
    Override,
    RecordId,
    Reject,
    Tombstone,
    Verdict,
)

Explain = Literal["none", "spam", "all"]

_MOST_UNEXPECTED_GAPS = 0.25
_NAMES_IN_A_REJECT = 5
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


class Scorer:
    """A model made ready to score. It may be shared between threads."""

    def __init__(
        self, model: Model, overrides: Overrides | None = None, explain: Explain = "none"
    ) -> None:
        self.model = model
        self.overrides = overrides
        self._explain = explain
        self._decoder = Decoder(model)
        self._ensemble = Ensemble(model.forest.narrowed(), model.manifest.leaves)
        with_gaps = set(model.manifest.features_with_gaps)
        self._complete = np.array([name not in with_gaps for name in model.used_features], bool)

    def score(
        self, records: Iterable[Mapping[str, object] | bytes | str]
    ) -> list[Verdict | Reject]:
        """One outcome for each record, in order. A record is a mapping, or the same as JSON."""
        if isinstance(records, Mapping | bytes | str):
            raise TypeError("score takes several records; put a single one in a list")
        outcomes = []
        texts = map(record_text, records)
        while batch := list(islice(texts, _RECORDS_IN_A_BATCH)):
            outcomes += self.judge_messages(Messages.of_values(batch), {}).outcomes
        return cast(list[Verdict | Reject], outcomes)

    def score_table(
        self,
        names: Iterable[str],
        features: ArrayLike,
        hosts: Iterable[str],
        ids: Iterable[RecordId] | None = None,
        feature_set: str | None = None,
    ) -> list[Verdict | Reject]:
        """One outcome for each row of `features`, which is (hosts, names). NaN is missing.

        A data frame is read by its own column names.
        """
        judgement = self.judge_table(names, features, hosts, ids, feature_set)
        return cast(list[Verdict | Reject], judgement.outcomes)

    def judge_table(
        self,
        names: Iterable[str],
        features: ArrayLike,
        hosts: Iterable[str] | None = None,
        ids: Iterable[RecordId] | None = None,
        feature_set: str | None = None,
    ) -> Judgement:
        return self._judge(self._decoder.table(names, features, hosts, ids, feature_set))

    def judge_messages(
        self,
        messages: Messages,
        layouts: Mapping[str, Layout],
        observed_at: Iterable[int] | None = None,
    ) -> Judgement:
        return self._judge(self._decoder.messages(messages, layouts), observed_at)

    def with_overrides(self, overrides: Overrides | None) -> Self:
        """A twin that shares the compiled model, so it is cheap enough to make for each batch."""
        twin = copy.copy(self)
        twin.overrides = overrides
        return twin

    def warm(self) -> None:
        """Compile the kernels now, so that no batch waits for that."""
        self._decoder.warm()
        self._ensemble.compiled.warm()
        if self._explain != "none":
            explain.reasons(self.model, np.zeros((1, len(self._complete)), np.float32))

    def _judge(self, batch: Batch, observed_at: Iterable[int] | None = None) -> Judgement:
        values, unscored = batch.values, batch.unscored
        spamicity = self._ensemble.spamicity(values)
        labels = (spamicity > 0).astype(np.int64) + (spamicity > self.model.manifest.threshold)

        missing: Iterable[int] = repeat(0)
        if not np.isfinite(values).all():
            gaps = np.isnan(values)
            missing = gaps.sum(axis=1).tolist()
            # The threshold was never calibrated for these gaps, so it may not block on them.
            labels[(gaps & self._complete).any(axis=1) & (labels == SPAM)] = SUSPECT
            unscored = self._unfit_rows(values, gaps) | unscored

        matches = self.overrides.matches(batch.hosts) if self.overrides else {}
        overridden = {row: match for row, match in matches.items() if row not in unscored}
        for row, override in overridden.items():
            labels[row] = NORMAL if override == "allow" else SPAM

        version = self.model.manifest.version
        times: Iterable[int | None] = repeat(None) if observed_at is None else observed_at
        columns = batch.hosts, batch.ids, labels.tolist(), spamicity.tolist(), missing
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
            rows = np.flatnonzero(scored if self._explain == "all" else scored & (labels == SPAM))
            explained = explain.reasons(self.model, values[rows])
            for row, reasons in zip(rows.tolist(), explained, strict=True):
                verdicts[row].reasons = reasons

        outcomes = cast(list[Verdict | Reject | Tombstone], verdicts)
        for row, outcome in unscored.items():
            outcomes[row] = outcome
        return Judgement(outcomes, scored, batch.hosts, values, spamicity, labels, overridden)

    def _unfit_rows(self, values: Float32s, gaps: Bools) -> Unscored:
        """Rows with an infinite value, or with too few values to judge by."""
        rejects: Unscored = {}
        unexpected = (gaps & self._complete).sum(axis=1)
        too_sparse = (unexpected > self._complete.sum() * _MOST_UNEXPECTED_GAPS) | gaps.all(axis=1)
        for row in np.flatnonzero(too_sparse).tolist():
            share = f"{gaps[row].sum()} of the model's {len(self._complete)} features are missing"
            rejects[row] = Reject("missing_features", f"{share}: {self._names(gaps[row])}")
        infinite = np.isinf(values)
        for row in np.flatnonzero(infinite.any(axis=1)).tolist():
            detail = f"{self._names(infinite[row])}: beyond the range of float32"
            rejects[row] = Reject("bad_feature", detail)
        return rejects

    def _names(self, chosen: Bools) -> str:
        columns = np.flatnonzero(chosen).tolist()
        names = [repr(self.model.used_features[column]) for column in columns[:_NAMES_IN_A_REJECT]]
        return ", ".join(names) + (", ..." if len(columns) > len(names) else "")
