"""The catalogue of the metrics of `lookup`."""

from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

RebuildCause = Literal["topic_replaced", "records_missed"]


class LookupMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        self.hosts = self._gauge("hosts", "Hosts that have a verdict.")
        self.blocked_hosts = self._gauge("blocked_hosts", "Hosts that are blocked now.")
        self.lost_hosts = self._gauge(
            "lost_hosts", "Blocked hosts of a deleted verdict topic that have no new verdict."
        )
        self.misdated_hosts = self._gauge(
            "misdated_hosts", "Spam hosts whose verdict is not dated in milliseconds."
        )
        self.unreadable = self._gauge("unreadable_records", "Records that are not verdicts.")
        self.age = self._gauge("age_seconds", "Time since the end of the topic was last reached.")
        self.ready = self._gauge("ready", "1 while `/readyz` passes.")
        self.reload_failing = self._gauge(
            "reload_failing", "1 while the `overrides` cannot be loaded.", "source"
        )
        self.reload_failing.labels("overrides")
        self.answers = self._counter(
            "answers", "Names asked about.", "answer", ("blocked", "not_blocked", "bad_name")
        )
        self.rebuilds = self._counter(
            "rebuilds", "Times that the store was filled anew.", "cause", get_args(RebuildCause)
        )

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"spamicity_lookup_{name}", meaning, labels, registry=self.registry)

    def _counter(self, name: str, meaning: str, label: str, values: tuple[str, ...]) -> Counter:
        counter = Counter(f"spamicity_lookup_{name}", meaning, [label], registry=self.registry)
        for value in values:
            counter.labels(value)
        return counter
