"""Run `ingest`: hold one session with Kafka after another, until told to stop."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import orjson
from confluent_kafka import KafkaException
from quixstreams.exceptions import QuixException

from spamicity.errors import SpamicityError
from spamicity.pages import Page, records_from_pages
from stream.ingest.engine import Engine
from stream.ingest.metrics import IngestMetrics
from stream.ingest.pipeline import add_pipeline
from stream.ingest.settings import Config
from stream.kafka.connection import BrokerUnreachable, check_connection
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.topics import DEFAULT_MAX_MESSAGE_BYTES, ensure_topics, max_message_bytes
from stream.kafka.wire.admin import TopicInfo
from stream.service.memory import settle_memory
from stream.service.probes import Health, serving_probes

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0
_SLOWEST_STEP_SECONDS = 60

log = logging.getLogger(__name__)


def ingest(config: Config, stop: threading.Event, port: int = 0) -> None:
    """Turn pages into host records until `stop` is set. It may run in any thread.

    It waits for a cluster that does not answer. It raises SpamicityError for a refusal at the
    start, which the user must mend.
    """
    replica = _Replica(config, stop)
    with serving_probes(
        config.ingest.listen, port, replica.health, replica.metrics.registry
    ) as port:
        log.info("listening", extra={"port": port})
        _load_kernels()
        replica.run()


class _Replica:
    def __init__(self, config: Config, stop: threading.Event) -> None:
        self._config, self._stop = config, stop
        self._topics = config.topics()
        self._engine: Engine | None = None
        self._has_connected = False
        self._pause = _FIRST_PAUSE_SECONDS
        self.health = Health(3 * config.kafka.broker_timeout + _SLOWEST_STEP_SECONDS)
        self.metrics = IngestMetrics()
        self.metrics.ready.set_function(self.health.is_ready)

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                self._hold_session()
            except Exception as fault:  # An outage comes out of the engine in many types.
                self._survive(fault)

    def _survive(self, fault: Exception) -> None:
        if self._stop.is_set() and self._engine:
            raise SpamicityError("stopped with work uncommitted; it will be read again, not lost")
        if not (self._has_connected or isinstance(fault, BrokerUnreachable)):
            raise fault
        self._engine = None
        self.health.broker_reached = False
        if isinstance(fault, BrokerUnreachable):
            self.health.note_progress()  # Restarting the process would not bring the broker back.
        self.metrics.lag.clear()
        self.metrics.reconnects.inc()
        log.error(
            "session with Kafka failed",
            extra={"error": str(fault.__cause__ or fault)},
            exc_info=not isinstance(fault, SpamicityError | QuixException | KafkaException),
        )
        self._stop.wait(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def _hold_session(self) -> None:
        config = self._config
        topics, letter_bytes = run_then_abandon(self._prepare_topics())
        partitions = {name: len(topic.leaders) for name, topic in topics.items()}
        if partitions[config.summaries_topic] != partitions[config.state_topic]:
            raise SpamicityError(
                f"{config.summaries_topic} and {config.state_topic} must have the same number of "
                "partitions, and keep it"
            )
        folder = self._state_folder(topics[config.state_topic])
        largest_message = max(letter_bytes, DEFAULT_MAX_MESSAGE_BYTES)
        self._engine = Engine(config, partitions, folder, largest_message, self._note_statistics)
        add_pipeline(self._engine, config, letter_bytes, self.metrics)
        self._engine.after_each_poll(self._obey_stop)
        self._engine.on_expired = self.metrics.expired.inc
        self._has_connected = True
        log.info("connected", extra={"topic": config.ingest.pages_topic, "state_folder": folder})
        self._engine.run()

    async def _prepare_topics(self) -> tuple[Mapping[str, TopicInfo], int]:
        """Create the missing topics. Return them all, and the size of the largest dead letter."""
        kafka = await check_connection(self._config.kafka)
        topics = await ensure_topics(kafka, self._topics)
        return topics, await max_message_bytes(kafka, self._config.dead_letter_topic)

    def _state_folder(self, state_topic: TopicInfo) -> Path:
        """Make a folder named after the topic's id, so that another topic never meets this copy."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        parent = self._config.ingest.state_folder or cache / "spamicity" / "ingest"
        folder = parent / f"topic-{state_topic.id}"
        try:
            (folder / self._config.group).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpamicityError(
                f"cannot write in {parent} ({error.strerror}): give another --state-folder"
            ) from None
        return folder

    def _obey_stop(self) -> None:
        if self._stop.is_set() and self._engine:
            self._engine.stop()

    def _note_statistics(self, report: str) -> None:
        """Read the consumer's report. It comes each second while we poll, also in recovery."""
        statistics = orjson.loads(report)
        brokers = statistics["brokers"].values()
        self.health.broker_reached = any(broker["state"] == "UP" for broker in brokers)
        self.health.note_progress()
        for name in (self._config.ingest.pages_topic, self._config.summaries_topic):
            partitions = statistics["topics"].get(name, {}).get("partitions", {}).values()
            lags = [max(each["consumer_lag"], 0) for each in partitions if each["desired"]]
            self.metrics.lag.labels(name).set(sum(lags))
        self._obey_stop()


def _load_kernels() -> None:
    """Read a page now, so that the crawl's first page does not wait for the compiler."""
    html = "<title>Tea</title><p>Green tea. <a href=//shop.example/>Buy"
    records_from_pages([Page(f"http://tea.example/{path}", html) for path in "ab"])
    settle_memory()
