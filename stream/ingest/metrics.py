"""The catalogue of the metrics of `ingest`."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from stream.ingest.documents import DEAD_LETTER_REASONS, LEFT_OUT_REASONS


class IngestMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        self.pages = self._counter("pages", "Pages, redirects and removals that were summarized.")
        self.left_out = self._counter(
            "left_out", "Captures that hold no page, such as images.", LEFT_OUT_REASONS
        )
        self.dead_letters = self._counter(
            "dead_letters", "Messages that could not be used.", DEAD_LETTER_REASONS
        )
        self.new_hosts = self._counter("new_hosts", "Hosts that were not remembered.")
        self.records = self._counter("records", "Host records written.")
        self.bad_summaries = self._counter(
            "bad_summaries", "Summaries or states that this version cannot read."
        )
        self.expired = self._counter(
            "expired", "Messages that Kafka deleted before they were read."
        )
        self.reconnects = self._counter("reconnects", "Sessions with Kafka that failed.")
        self.lag = Gauge(
            "spamicity_ingest_lag_messages",
            "Messages of this replica's partitions that are not yet committed.",
            ["topic"],
            registry=self.registry,
        )
        self.ready = Gauge(
            "spamicity_ingest_ready", "1 while `/readyz` passes.", registry=self.registry
        )

    def _counter(self, name: str, meaning: str, reasons: Iterable[str] = ()) -> Counter:
        labels = ["reason"] if reasons else []
        counter = Counter(f"spamicity_ingest_{name}", meaning, labels, registry=self.registry)
        for reason in reasons:
            counter.labels(reason)
        return counter
