"""Change a topic's settings, and make Kafka compact one now."""

import time

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.kafka import clients
from tests.kafka.verdict_topic import tombstone
from tests.stream.service import wait_for

FILLER = "filler.invalid"


def configure(bootstrap, topic, settings):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    admin = clients.admin(bootstrap)
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result(60)


def compact(bootstrap, topic):
    """Return once no partition has two records of a key, and leave the topic an hour's lag."""
    eager = {"segment.ms": 1, "min.cleanable.dirty.ratio": 0, "min.compaction.lag.ms": 0}
    configure(bootstrap, topic, {"cleanup.policy": "compact", **eager})
    partitions = clients.end_offsets(bootstrap, topic)

    def is_compacted():
        # Only a write closes the segment that is being written, which Kafka never compacts.
        clients.produce(bootstrap, topic, [tombstone(FILLER, partition=n) for n in partitions])
        time.sleep(0.3)
        records = [r for r in clients.read_topic(bootstrap, topic) if r.key != FILLER.encode()]
        return len({(record.partition, record.key) for record in records}) == len(records)

    wait_for(is_compacted, 180, "compaction")
    configure(bootstrap, topic, {"segment.ms": 86_400_000, "min.compaction.lag.ms": 3_600_000})
