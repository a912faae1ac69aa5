"""Topics as confluent-kafka sees them: a client that shares no code with the product's."""

import time
import uuid
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer
from confluent_kafka import TopicPartition as Partition
from confluent_kafka.admin import AdminClient, NewTopic

_PATIENCE_SECONDS = 60


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]] | None = None
    timestamp: int | None = None
    partition: int | None = None
    offset: int | None = None


def unique(prefix):
    """A name for a topic or a group, so that tests can share a broker."""
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def admin(bootstrap):
    return AdminClient(_config(bootstrap))


def create_topic(bootstrap, name=None, partitions=1, config=None, **placement):
    """Return the topic's name, once every partition has a leader that answers."""
    name = name or unique("topic")
    client = admin(bootstrap)
    topic = NewTopic(name, partitions, config=config or {}, **placement)
    client.create_topics([topic])[name].result(_PATIENCE_SECONDS)
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        with suppress(KafkaException):
            if len(end_offsets(bootstrap, name)) == partitions:
                return name
        time.sleep(0.02)
    raise TimeoutError(f"{name} has no leader")


def delete_topic(bootstrap, name):
    client = admin(bootstrap)
    client.delete_topics([name])[name].result(_PATIENCE_SECONDS)


def recreate_topic(bootstrap, name, partitions=1):
    delete_topic(bootstrap, name)
    create_topic(bootstrap, name, partitions)


def produce(bootstrap, topic, records, config=None):
    """Write Records, or tuples of their first fields, on the Java client's partitions."""
    defaults = {"partitioner": "murmur2_random", "acks": "all", "max.in.flight": 1}
    producer = Producer(_config(bootstrap) | defaults | (config or {}))
    failures = []

    def note(error, _):
        if error:
            failures.append(error)

    for fields in records:
        given = {k: v for k, v in Record(*fields)._asdict().items() if v is not None}
        given.pop("offset", None)
        while True:
            try:
                producer.produce(topic, on_delivery=note, **given)
                break
            except BufferError:
                producer.poll(0.05)
    assert producer.flush(_PATIENCE_SECONDS) == 0, "the broker did not acknowledge every record"
    assert not failures, failures[0]


def read_topic(bootstrap, topic):
    """Every committed Record that the topic holds now, by partition and offset."""
    records = []
    with closing(_consumer(bootstrap)) as consumer:
        unfinished = set(_partitions(consumer, topic))
        assert unfinished, f"there is no topic {topic}"
        consumer.assign([Partition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        while unfinished:
            message = consumer.poll(_PATIENCE_SECONDS)
            assert message is not None, f"{topic} could not be read to its end"
            if not message.error():
                records.append(_record(message))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise KafkaException(message.error())
    return sorted(records, key=lambda record: (record.partition, record.offset))


def end_offsets(bootstrap, topic):
    """By partition. Empty if there is no such topic."""
    with closing(_consumer(bootstrap)) as consumer:
        return {
            number: consumer.get_watermark_offsets(Partition(topic, number), _PATIENCE_SECONDS)[1]
            for number in _partitions(consumer, topic)
        }


def _record(message):
    return Record(
        message.key(),
        message.value(),
        message.headers() or [],
        message.timestamp()[1],
        message.partition(),
        message.offset(),
    )


def _partitions(client, topic):
    return sorted(client.list_topics(topic, _PATIENCE_SECONDS).topics[topic].partitions)


def _consumer(bootstrap):
    reading = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    return Consumer(_config(bootstrap) | reading | {"group.id": unique("reader")})


def _config(bootstrap):
    return {"bootstrap.servers": bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 200}
