"""Verdict topics made by hand, and the obvious way to read one."""

import json
import time

from tests.kafka import clients
from tests.kafka.clients import Record

NOW = int(time.time() * 1000)
DAY = 86_400_000


def verdict(host, label="spam", at=NOW, model="m1", partition=None, **fields):
    body = {"host": host, "label": label, "spamicity": 0.9, "model": model, "observed_at": at}
    return Record(host.encode(), json.dumps(body | fields).encode(), partition=partition)


def tombstone(host, at=NOW, partition=None):
    return Record(host.encode(), None, [("observed_at", b"%d" % at)], partition=partition)


class VerdictTopic:
    def __init__(self, bootstrap, records=(), partitions=3, config=None):
        self.bootstrap = bootstrap
        self.name = clients.create_topic(bootstrap, partitions=partitions, config=config)
        self.options = ["--bootstrap", bootstrap, "--output-topic", self.name]
        self.add(*records)

    def add(self, *records):
        clients.produce(self.bootstrap, self.name, records)

    def make_again(self, records, meanwhile=lambda: None):
        """Delete the topic, and make one of the same name with one partition."""
        admin = clients.admin(self.bootstrap)
        admin.delete_topics([self.name])[self.name].result(60)
        while self.name in admin.list_topics(timeout=60).topics:
            time.sleep(0.02)
        meanwhile()
        clients.create_topic(self.bootstrap, self.name)
        self.add(*records)

    def records(self):
        return clients.read_topic(self.bootstrap, self.name)


def observed_at(record):
    if record.value is None:
        return int(dict(record.headers)["observed_at"])
    return json.loads(record.value)["observed_at"]


def latest(records):
    """Each host's verdict with the greatest observed_at, or None for a tombstone."""
    by_time = sorted(records, key=observed_at)
    return {record.key.decode(): json.loads(record.value or b"null") for record in by_time}


def compacted(records):
    """What Kafka keeps in the end: a key's last record in each partition, less tombstones."""
    last = {(record.partition, record.key): record for record in records}
    return [record for record in last.values() if record.value is not None]
