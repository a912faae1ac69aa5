"""Count a batch's outcomes, once the broker has acknowledged them."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from spamicity.kernels import Int64s
from spamicity.scorer import Judgement
from spamicity.verdicts import LABELS, Reject
from stream.service.logs import RepeatedWarning
from stream.service.metrics import TOP_LEVEL_DOMAINS, Metrics

_RECENT_RECORDS = 1000
_ALARM_ABOVE, _ALL_CLEAR_BELOW = 0.5, 0.25
_TLD_CODES = {tld: code for code, tld in enumerate(TOP_LEVEL_DOMAINS)}

log = logging.getLogger(__name__)


class OutcomeCounter:
    """Keeps the metrics of outcomes, and logs rejects that point to a broken feed."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._recently_rejected = np.zeros(_RECENT_RECORDS, bool)
        self._alarmed = False
        self._out_of_range = RepeatedWarning(log, "records unlike training were not scored")

    def add(self, judgement: Judgement, timestamps: Int64s, now: float) -> None:
        metrics, scored = self._metrics, judgement.scored
        metrics.score.observe(judgement.spamicity[scored])
        metrics.latency.observe(np.maximum(now - timestamps / 1000, 0))
        self._add_labels(_tld_codes(judgement.hosts)[scored], judgement.labels[scored])
        for override, count in Counter(judgement.overridden.values()).items():
            metrics.overridden.labels(override).inc(count)

        unscored = {row: judgement.outcomes[row] for row in np.flatnonzero(~scored).tolist()}
        rejects = {row: reject for row, reject in unscored.items() if isinstance(reject, Reject)}
        metrics.tombstones.inc(len(unscored) - len(rejects))
        for reason, count in Counter(reject.reason for reject in rejects.values()).items():
            metrics.dead_letters.labels(reason).inc(count)
        unlike = [reject for reject in rejects.values() if reject.reason == "out_of_range"]
        if unlike:
            self._out_of_range.add(len(unlike), detail=unlike[-1].detail)
        self._check_reject_share(len(scored), rejects)

    def _add_labels(self, tlds: Int64s, labels: Int64s) -> None:
        counts = np.bincount(tlds * len(LABELS) + labels)
        for pair in np.flatnonzero(counts).tolist():
            tld, label = divmod(pair, len(LABELS))
            count = int(counts[pair])
            self._metrics.tld_verdicts.labels(TOP_LEVEL_DOMAINS[tld], LABELS[label]).inc(count)
            self._metrics.verdicts.labels(LABELS[label]).inc(count)

    def _check_reject_share(self, records: int, rejects: dict[int, Reject]) -> None:
        """Raise the alarm when most input is rejected, as after a schema change. Never stop."""
        rejected = np.zeros(records, bool)
        rejected[list(rejects)] = True
        self._recently_rejected = np.append(self._recently_rejected, rejected)[-_RECENT_RECORDS:]
        share = np.count_nonzero(self._recently_rejected) / _RECENT_RECORDS
        if share > _ALARM_ABOVE and rejects and not self._alarmed:
            self._alarmed, latest = True, rejects[max(rejects)]
            details = {"share": share, "reason": latest.reason, "detail": latest.detail}
            log.error("most records are being rejected", extra=details)
        elif share < _ALL_CLEAR_BELOW and self._alarmed:
            self._alarmed = False
            log.info("most records are being scored again")
        self._metrics.mostly_rejected.set(self._alarmed)


def _tld_codes(hosts: Sequence[str]) -> Int64s:
    """Number each host's top-level domain. A host with a port counts as `other`."""
    tlds = [host.rpartition(".")[2] for host in hosts]
    return np.fromiter(map(_TLD_CODES.get, tlds, repeat(_TLD_CODES["other"])), np.int64, len(tlds))
