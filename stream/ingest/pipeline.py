"""Join the two steps of `ingest` to their topics."""

from datetime import timedelta
from typing import Any, cast

from quixstreams import message_context

from spamicity.verdicts import Reject, RejectReason
from stream.dead_letters import dead_letter
from stream.ingest.documents import Unusable
from stream.ingest.engine import Engine
from stream.ingest.hosts import Hosts, Store
from stream.ingest.metrics import IngestMetrics
from stream.ingest.settings import Config
from stream.ingest.summarizer import Summarizer
from stream.kafka.wire.records import Record


def add_pipeline(engine: Engine, config: Config, letter_bytes: int, metrics: IngestMetrics) -> None:
    """Have the engine summarize pages, re-key the summaries by host, and merge them."""
    produce, summaries_topic = engine.producer.produce, config.summaries_topic

    def read_page(value: bytes | None, key: bytes | None, timestamp: int, headers: Any) -> None:
        summaries, fault = summarizer.read(value, timestamp)
        for summary in summaries:
            produce(summaries_topic, summary.to_bytes(), summary.host)
        if fault:
            at = message_context()
            record = Record(at.topic, at.partition, at.offset, timestamp, key, value, headers or [])
            write_dead_letter(record, fault)

    def write_dead_letter(record: Record, fault: Unusable) -> None:
        reject = Reject(cast(RejectReason, fault.reason), fault.detail)
        key, value, headers = dead_letter(record, reject, letter_bytes)
        produce(config.dead_letter_topic, value, key, cast(Any, headers))

    def merge(value: bytes | None, key: Any, timestamp: int, headers: Any, store: Store) -> None:
        hosts.add(value, timestamp, store)

    def write_record(host: str, record: bytes | None, timestamp: int) -> None:
        produce(config.ingest.input_topic, record, host, timestamp=timestamp)

    forget_after = timedelta(days=config.ingest.forget_after_days)
    summarizer, hosts = Summarizer(metrics), Hosts(write_record, forget_after, metrics)
    engine.raw_stream(config.ingest.pages_topic).update(read_page, metadata=True)
    engine.raw_stream(summaries_topic).update(merge, metadata=True, stateful=True)
    engine.before_each_commit(hosts.flush)
