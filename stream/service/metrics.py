"""The catalogue of the service's metrics. No label takes its values from a record's text."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from spamicity.kernels import Float64s
from spamicity.model.drift import Drift
from spamicity.verdicts import LABELS, Override, RejectReason
from stream.timestamps import TimeFault

TOP_LEVEL_DOMAINS = (
    *("com", "net", "org", "info", "biz", "edu", "gov", "io", "co", "xyz", "top", "online", "site"),
    *("shop", "tk", "uk", "de", "fr", "it", "nl", "pl", "ru", "cn", "jp", "in", "br", "au", "ca"),
    "other",
)

_SCORE_BUCKETS = [step / 10 for step in range(-10, 11)]
_LATENCY_BUCKETS = [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600]


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        self.verdicts = self._counter("verdicts", "Verdicts acknowledged.", label=LABELS)
        self.tld_verdicts = self._counter(
            "tld_verdicts",
            "Verdicts by top-level domain: a fixed list, and `other`.",
            tld=TOP_LEVEL_DOMAINS,
            label=LABELS,
        )
        self.overridden = self._counter(
            "overridden", "Verdicts that an override decided.", override=get_args(Override)
        )
        self.dead_letters = self._counter(
            "dead_letters", "Dead letters acknowledged.", reason=get_args(RejectReason)
        )
        self.tombstones = self._counter("tombstones", "Tombstones passed through.")
        self.bad_timestamps = self._counter(
            "bad_timestamps",
            "Records dated never, in the future, in seconds, or too long ago to block.",
            fault=get_args(TimeFault),
        )
        self.restored = self._counter(
            "restored_verdicts", "Verdicts written again because an older one came after them."
        )
        self.order_check_failing = self._gauge(
            "order_check_failing", "1 while the verdict topic cannot be checked for late verdicts."
        )
        self.overrides_rules = self._gauge("overrides_rules", "Rules in the overrides file.")
        self.overrides_emptied = self._gauge(
            "overrides_emptied", "1 while an overrides file that had rules has none."
        )
        self.mostly_rejected = self._gauge(
            "mostly_rejected", "1 while most of the last 1,000 records were rejected."
        )
        self.score = self._histogram("score", "The spamicity of verdicts.", _SCORE_BUCKETS)
        self.latency = self._histogram(
            "latency_seconds",
            "From a record's Kafka timestamp to the acknowledgement of its outcome.",
            _LATENCY_BUCKETS,
        )

        self.lag = self._gauge(
            "consumer_lag", "Records with no acknowledged outcome yet.", "topic", "partition"
        )
        self.expired = self._counter("expired_records", "Records deleted before they were read.")
        self.offset_resets = self._counter(
            "offset_resets",
            "Times that reading lost its place: an offset was out of range, or the log was "
            "truncated.",
        )
        self.oversized = self._counter(
            "oversized_records",
            "Records passed over because their compressed batch expands past the limit.",
        )
        self.topics_recreated = self._counter(
            "topics_recreated",
            "Times that a topic was found deleted or made again.",
            role=("input", "verdicts", "dead_letters"),
        )
        self.topic_misconfigured = self._gauge(
            "topic_misconfigured",
            "1 for each unsafe topic setting that the service may not mend.",
            "topic",
            "setting",
        )
        self.throttled = self._counter(
            "throttled_seconds", "Time that brokers told us to wait, because of a quota."
        )
        self.reconnects = self._counter("reconnects", "Sessions with Kafka that ended in a fault.")
        self.healthy = self._gauge("healthy", "1 while `/healthz` passes.")
        self.ready = self._gauge("ready", "1 while `/readyz` passes.")

        self.model_info = self._gauge(
            "model_info", "1 for the `current` model, and any `shadow`.", "version", "role"
        )
        self.model_created = self._gauge(
            "model_created_timestamp_seconds", "When the serving model was trained."
        )
        self.reloads = self._counter(
            "model_reloads", "New models met since the start.", result=("loaded", "refused")
        )
        self.reload_failing = self._gauge(
            "reload_failing",
            "1 while the `current` or `shadow` model, `registry` or `overrides` cannot be loaded.",
            "source",
        )
        self.shadow_verdicts = self._counter(
            "shadow_verdicts",
            "The shadow model's labels on a sample of scored hosts.",
            label=(*LABELS, "rejected"),
        )
        self.shadow_disagreements = self._counter(
            "shadow_disagreements", "Hosts of that sample that the two models label differently."
        )
        self.shadow_failures = self._counter(
            "shadow_failures", "Batches that the shadow failed on."
        )
        self.drift = DriftGauges()
        self.registry.register(self.drift)

    def _counter(self, name: str, meaning: str, /, **labels: Sequence[str]) -> Counter:
        """Make a counter whose series all start at 0, or Prometheus would miss a first increase."""
        counter = Counter(f"spamicity_{name}", meaning, list(labels), registry=self.registry)
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"spamicity_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, bounds: Sequence[float]) -> "BatchHistogram":
        histogram = BatchHistogram(f"spamicity_{name}", meaning, bounds)
        self.registry.register(histogram)
        return histogram


class BatchHistogram(Collector):
    """A histogram that takes a batch of values. One call for each would cost more than scoring."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        self._name, self._meaning = name, meaning
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._sum = 0.0
        self._lock = threading.Lock()

    def observe(self, values: Float64s) -> None:
        counts = np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        with self._lock:
            self._counts += counts
            self._sum += values.sum()

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            counts, total = self._counts.cumsum().tolist(), self._sum
        buckets = list(zip(map(floatToGoString, self._bounds), counts, strict=True))
        family = HistogramMetricFamily(self._name, self._meaning, buckets)
        # Given to the constructor, these two would be dropped where a bound is negative.
        family.add_sample(f"{self._name}_count", {}, counts[-1])
        family.add_sample(f"{self._name}_sum", {}, total)
        yield family


class DriftGauges(Collector):
    """Works out the drift when it is scraped, on the scraper's thread."""

    def __init__(self) -> None:
        self.source: Callable[[], Drift | None] = lambda: None

    def collect(self) -> Iterator[Metric]:
        score = GaugeMetricFamily(
            "spamicity_score_drift", "Stability index of recent scores against training."
        )
        features = GaugeMetricFamily(
            "spamicity_feature_drift", "The same index for each used feature.", labels=["feature"]
        )
        missing = GaugeMetricFamily(
            "spamicity_feature_missing_ratio", "Recent hosts that lack it.", labels=["feature"]
        )
        drift = self.source()
        if drift:
            score.add_metric([], drift.score)
            for name, index in drift.features.items():
                features.add_metric([name], index)
                missing.add_metric([name], drift.missing_rates[name])
        yield from (score, features, missing)
