"""The first step: summarize each page of a message, or say why the message is a dead letter."""

import logging
from typing import NamedTuple

from spamicity.pages import HostSummary, NotAPage, Page, summarize
from stream.ingest.documents import LEFT_OUT_REASONS, Unusable, pages_in
from stream.ingest.metrics import IngestMetrics
from stream.service.logs import RepeatedWarning

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    summaries: list[HostSummary]
    fault: Unusable | None
    """The first part of the message that could not be used. Its other pages still count."""


class Summarizer:
    def __init__(self, metrics: IngestMetrics) -> None:
        self._metrics = metrics
        self._warning = RepeatedWarning(log, "dead letters written")

    def read(self, value: bytes | None, timestamp_ms: int) -> Outcome:
        """Summarize a message and count what it held. No message makes this raise."""
        summaries: list[HostSummary] = []
        fault = None
        try:
            for page in pages_in(value, timestamp_ms / 1000):
                result = _summary_of(page) if isinstance(page, Page) else page
                if isinstance(result, HostSummary):
                    summaries.append(result)
                elif result.reason in LEFT_OUT_REASONS:
                    self._metrics.left_out.labels(result.reason).inc()
                else:
                    fault = fault or result
        except Exception as error:  # It would fail again after each restart, and stop the crawl.
            log.debug("reading a page failed", exc_info=True)
            fault = Unusable("internal_error", f"{error!r:.300}")
        self._metrics.pages.inc(len(summaries))
        if fault:
            self._metrics.dead_letters.labels(fault.reason).inc()
            self._warning.add(1, reason=fault.reason, detail=fault.detail)
        return Outcome(summaries, fault)


def _summary_of(page: Page) -> HostSummary | Unusable:
    try:
        return summarize(page)
    except NotAPage as refusal:
        return Unusable(refusal.reason, str(refusal))
