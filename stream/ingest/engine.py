"""Set up Quix Streams, which re-keys, stores and recovers. Only this file knows its insides."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import rocksdict
from confluent_kafka import TopicPartition
from quixstreams import Application
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.exceptions import QuixException
from quixstreams.internal_producer import InternalProducer
from quixstreams.models import TopicAdmin, TopicConfig, TopicManager
from quixstreams.sinks import BaseSink
from quixstreams.state.rocksdb import RocksDBOptions

from stream.ingest.settings import Config

_COMMIT_SECONDS = 2.0  # A known host gets at most one record a commit.
_MOST_MESSAGES_A_COMMIT = 10_000  # Their hosts are held in memory until then.
_POLL_SECONDS = 0.1
_BLOCK_CACHE = rocksdict.Cache(32 << 20)

log = logging.getLogger(__name__)


class PartitionsLost(QuixException):
    """The group gave this replica's partitions to others."""


class Engine(Application):
    """One session with Kafka. After any error, make a new one: it starts from the last commit."""

    def __init__(
        self,
        config: Config,
        partitions: Mapping[str, int],
        state_folder: Path,
        largest_message: int,
        on_statistics: Callable[[str], None],
    ) -> None:
        shared = config.kafka.librdkafka_config()
        consumer = {
            "session.timeout.ms": int(config.ingest.session_timeout * 1000),
            "heartbeat.interval.ms": 300,
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 10,
            "statistics.interval.ms": 1000,
            "stats_cb": on_statistics,
        }
        producer = {
            "allow.auto.create.topics": False,  # Such a topic would have the wrong settings.
            "message.max.bytes": largest_message,
            "message.timeout.ms": max(int(config.kafka.broker_timeout * 1000), 1000),
            "batch.size": 500_000,
            "linger.ms": 50,
            "queue.buffering.max.kbytes": max(65_536, largest_message // 512),
        }
        super().__init__(
            # With an address, the library ignores its maker's cloud and that cloud's variables.
            broker_address=shared["bootstrap.servers"],
            consumer_group=config.group,
            consumer_extra_config=shared | consumer,
            producer_extra_config=shared | producer,
            topic_manager=_Topics(config, partitions),
            auto_offset_reset="earliest",
            commit_interval=_COMMIT_SECONDS,
            commit_every=_MOST_MESSAGES_A_COMMIT,
            consumer_poll_timeout=_POLL_SECONDS,
            broker_availability_timeout=config.kafka.broker_timeout,
            state_dir=state_folder,
            rocksdb_options=_BoundedMemory(write_buffer_size=8 << 20, open_retry_backoff=0.5),
            loglevel=None,
        )
        self.on_expired: Callable[[int], None] = lambda messages: None

    @property
    def producer(self) -> InternalProducer:
        """Return the producer whose messages are all acknowledged before each commit."""
        return self._producer

    def raw_stream(self, name: str) -> StreamingDataFrame:
        """Read a topic's messages as bytes."""
        topic = self.topic(name, value_deserializer="bytes")
        deserialize = topic.row_deserialize

        def deserialize_any(message: Any) -> Any:
            try:
                return deserialize(message)
            except (SystemError, UnicodeDecodeError):  # A header's name is not UTF-8.
                message.set_headers([])
                return deserialize(message)

        topic.row_deserialize = deserialize_any  # type: ignore[method-assign]
        return self.dataframe(topic)

    def after_each_poll(self, task: Callable[[], None]) -> None:
        self._dataframe_registry.register_periodic_task(task)

    def before_each_commit(self, task: Callable[[], None]) -> None:
        """Run a task that may still produce, and change the state, as part of the commit."""

        def run_if_still_a_member() -> None:
            self._prove_membership()
            task()

        self._sink_manager.register(_CommitHook(run_if_still_a_member))

    def _prove_membership(self) -> None:
        """Commit the last commit's offsets again, which fails if the group has dropped us.

        A replica that was frozen would otherwise write its old state over the new owner's.
        """
        starts = self._processing_context.checkpoint._starting_tp_offsets
        offsets = [TopicPartition(*partition, offset) for partition, offset in starts.items()]
        if offsets:
            self._consumer.commit(offsets=offsets, asynchronous=False)

    def _on_assign(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        super()._on_assign(consumer, topic_partitions)
        names = [f"{each.topic}/{each.partition}" for each in topic_partitions]
        log.info("partitions assigned", extra={"partitions": names})

    def _resolve_source_offset_recovery_targets(
        self, topic: str, partition: int, lowwater: int, highwater: int
    ) -> Any:
        """Count the messages that Kafka deleted unread. The library calls this if it finds any."""
        [committed] = self._consumer.committed([TopicPartition(topic, partition)], timeout=30)
        self.on_expired(lowwater - committed.offset)
        return super()._resolve_source_offset_recovery_targets(
            topic, partition, lowwater, highwater
        )

    def _on_lost(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        """End the session, as the library would keep the lost partitions' uncommitted work."""
        super()._on_lost(consumer, topic_partitions)
        raise PartitionsLost("the group gave this replica's partitions to others")

    def _setup_signal_handlers(self) -> None:
        """Leave signals to the caller, who may run this in a thread."""


class _CommitHook(BaseSink):
    def __init__(self, task: Callable[[], None]) -> None:
        super().__init__()
        self._task = task

    def add(self, *message: Any, **fields: Any) -> None:
        raise NotImplementedError("no stream ends here")

    def flush(self) -> None:
        self._task()


class _KnownTopics(TopicAdmin):
    """Describes topics that we have already made. The embedded broker cannot be asked."""

    def __init__(self, partitions: Mapping[str, int]) -> None:
        self._partitions = partitions

    def inspect_topics(
        self, topic_names: list[str], timeout: float = 30
    ) -> dict[str, TopicConfig | None]:
        unused = {"retention.ms": "-1"}
        return {name: TopicConfig(self._partitions[name], 1, unused) for name in topic_names}


class _Topics(TopicManager):
    def __init__(self, config: Config, partitions: Mapping[str, int]) -> None:
        super().__init__(_KnownTopics(partitions), config.group, auto_create_topics=False)
        self._state_topic = config.state_topic

    def _internal_name(self, topic_type: str, topic_name: str | None, suffix: str) -> str:
        """Name the changelog after the group, so that one prefix in an ACL covers both."""
        return self._state_topic


class _BoundedMemory(RocksDBOptions):
    def to_options(self) -> rocksdict.Options:
        """Keep indexes and filters in the cache. Outside it they grow with the number of hosts."""
        table = rocksdict.BlockBasedOptions()
        table.set_block_cache(_BLOCK_CACHE)
        table.set_bloom_filter(self.bloom_filter_bits_per_key, block_based=False)
        table.set_cache_index_and_filter_blocks(True)
        options = super().to_options()
        options.set_block_based_table_factory(table)
        return options
