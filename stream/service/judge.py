"""Judge a batch of Kafka records with whatever is loaded at this moment."""

import logging
from itertools import compress

import numpy as np

from spamicity.model import Terms
from spamicity.overrides import Overrides
from spamicity.records.messages import Messages
from spamicity.scorer import Judgement, Scorer
from spamicity.verdicts import LABELS, Reject
from stream.kafka.wire.records import Records
from stream.service.layouts import Layouts
from stream.service.logs import RepeatedWarning
from stream.service.metrics import Metrics
from stream.service.reload import Models, OverridesFile
from stream.timestamps import TimeFault, now_in_ms, observation_times

_MOST_SHADOWED_A_BATCH = 256
_TIME_WARNINGS: dict[TimeFault, str] = {
    "missing": "records have no timestamp, and are dated now",
    "future": "records are dated over an hour ahead, and are dated now instead",
    "seconds": "timestamps are in seconds; Kafka needs milliseconds, or deletes the records early",
    "old": "records are dated over 30 days ago, so their verdicts have already expired",
}

log = logging.getLogger(__name__)


class Judge:
    def __init__(
        self, models: Models, layouts: Layouts, overrides: OverridesFile | None, metrics: Metrics
    ) -> None:
        self._models = models
        self._overrides = overrides
        self._metrics = metrics
        self._layouts = layouts
        self._failed_shadow: Scorer | None = None
        self._time_warnings = {
            fault: RepeatedWarning(log, event) for fault, event in _TIME_WARNINGS.items()
        }

    async def records(self, records: Records) -> Judgement:
        """Judge the records, and replace their timestamps with the times that verdicts carry."""
        times, faults = observation_times(records, now_in_ms())
        for fault, rows in faults.items():
            if rows.any():
                self._metrics.bad_timestamps.labels(fault).inc(int(rows.sum()))
                example = int(records.timestamps[rows][0])
                self._time_warnings[fault].add(int(rows.sum()), example=example)
        records.timestamps[:] = times
        return await self._judge(records.messages, times.tolist())

    async def _judge(self, records: Messages, timestamps: list[int]) -> Judgement:
        """Score a batch. This awaits only to look for a layout that it has not met before."""
        serving, shadow = self._models.current, self._models.shadow
        rules = self._overrides.rules if self._overrides else None
        scorer = serving.scorer.with_overrides(rules)
        judgement = scorer.judge_messages(records, self._layouts.known, timestamps)
        if _lacks_a_layout(judgement) and await self._layouts.look_for_more():
            judgement = scorer.judge_messages(records, self._layouts.known, timestamps)
        scored = slice(None) if judgement.scored.all() else judgement.scored
        serving.drift.add(judgement.values[scored], judgement.spamicity[scored], _terms(judgement))
        if shadow:
            self._compare(shadow.scorer, rules, records, judgement)
        return judgement

    def _compare(
        self,
        shadow: Scorer,
        rules: Overrides | None,
        records: Messages,
        judgement: Judgement,
    ) -> None:
        """Count the shadow's labels on a sample, which it decodes itself so as to touch nothing."""
        rows = np.flatnonzero(judgement.scored)
        rows = rows[:: 1 + len(rows) // _MOST_SHADOWED_A_BATCH]
        try:
            second = shadow.with_overrides(rules).judge_messages(records[rows], self._layouts.known)
        except Exception:
            self._metrics.shadow_failures.inc()
            if shadow is not self._failed_shadow:
                self._failed_shadow = shadow
                log.exception("the shadow model failed")
            return
        labels = np.where(second.scored, second.labels, len(LABELS))
        for label, count in zip((*LABELS, "rejected"), np.bincount(labels).tolist(), strict=False):
            self._metrics.shadow_verdicts.labels(label).inc(count)
        self._metrics.shadow_disagreements.inc(int((labels != judgement.labels[rows]).sum()))


def _terms(judgement: Judgement) -> Terms | None:
    """Give the terms of the scored records."""
    if judgement.terms is None or judgement.scored.all():
        return judgement.terms
    return list(compress(judgement.terms, judgement.scored))


def _lacks_a_layout(judgement: Judgement) -> bool:
    unscored = map(judgement.outcomes.__getitem__, np.flatnonzero(~judgement.scored).tolist())
    return any(isinstance(one, Reject) and one.reason == "unknown_layout" for one in unscored)
