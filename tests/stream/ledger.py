"""Feed the service numbered records, and account for every one from the topics alone."""

import asyncio
import threading
import time
from collections import Counter
from contextlib import suppress

import orjson
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from confluent_kafka import Producer

from stream import dead_letters
from stream.kafka.event_loop import run_then_abandon
from stream.verdicts.ordering import RESTORED_HEADER
from tests.kafka import clients
from tests.stream.service import wait_for

_HOSTS = 997
_RECORD = b'{"host":"%s","features":{"a":%d,"b":%d,"c":%d,"d":%d}}'


def host_of(number):
    return b"h%d.example" % (number % _HOSTS)


def expected_outcome(number):
    """A dead letter, a tombstone, or the spamicity that `voting_model` gives."""
    if number % 29 == 0:
        return "dead letter"
    return "tombstone" if number % 101 == 0 else number % 5 / 2 - 1


def value_of(number):
    if isinstance(outcome := expected_outcome(number), str):
        return b"{broken" if outcome == "dead letter" else None
    return _RECORD % (host_of(number), *(number % 5 > vote for vote in range(4)))


def committed_offsets(bootstrap, group):
    """librdkafka's admin client would crash the process if the coordinator had just moved."""

    async def read():
        admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
        try:
            await admin.start()
            return await admin.list_consumer_group_offsets(group)
        finally:
            await admin.close()

    return run_then_abandon(asyncio.wait_for(read(), 5))


class Ledger:
    """Record n has the timestamp `epoch` + n, which every kind of outcome carries."""

    def __init__(self, bootstrap, topics):
        self.bootstrap, self.topics = bootstrap, topics
        self.sent = 0
        self._epoch = int(time.time() - 86_400) * 1000
        self._failures = []
        self._feeder, self._enough = None, threading.Event()
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "topic.metadata.refresh.interval.ms": 1000,
                "reconnect.backoff.max.ms": 200,
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._failures.append(error),
                "log_level": 0,
            }
        )

    def send(self, count):
        for number in range(self.sent, self.sent + count):
            key, timestamp = host_of(number), self._epoch + number
            self._producer.produce(self.topics.input, value_of(number), key, timestamp=timestamp)
        self.sent += count

    def flush(self):
        assert self._producer.flush(120) == 0
        assert not self._failures

    def start_feeding(self, a_second=4000, most=1_000_000):
        def feed():
            while self.sent < most and not self._enough.wait(0.02):
                self.send(a_second // 50)

        self._enough.clear()
        self._feeder = threading.Thread(target=feed, daemon=True)
        self._feeder.start()

    def stop_feeding(self):
        self._enough.set()
        self.finish_feeding()

    def finish_feeding(self):
        if self._feeder:
            self._feeder.join()

    def committed(self):
        """The sum of the group's offsets; 0 while the broker cannot say."""
        with suppress(KafkaError, OSError):
            offsets = committed_offsets(self.bootstrap, self.topics.group)
            return sum(max(place.offset, 0) for place in offsets.values())
        return 0

    def wait_for_progress(self):
        self.wait_for_commit_of(self.committed() + 1)

    def wait_for_commit_of(self, count):
        wait_for(lambda: self.committed() >= count, 120, f"commit of {count} records")

    def audit(self, expired=(), in_order=True):
        """Check every record's outcome, and return the number of repeats.

        With `in_order`, a host's last verdict written must be its latest, copies apart.
        """
        self.stop_feeding()
        self.flush()
        self.wait_for_commit_of(self.sent)
        seen, latest, last_written = Counter(), {}, {}
        for host, number, outcome in self._outcomes():
            assert (host, outcome) == (host_of(number), expected_outcome(number))
            seen[number] += 1
            if outcome != "dead letter":
                latest[host], last_written[host] = max(number, latest.get(host, 0)), number

        due = [number for number in range(self.sent) if number not in expired]
        lost = [number for number in due if number not in seen]
        assert not lost, f"{len(lost)} records are lost, from {lost[0]}"
        assert latest == {host_of(n): n for n in due if expected_outcome(n) != "dead letter"}
        assert last_written == latest or not in_order
        return seen.total() - len(seen)

    def _outcomes(self):
        for record in clients.read_topic(self.bootstrap, self.topics.output):
            if RESTORED_HEADER in dict(record.headers):
                continue
            if record.value is None:
                yield (
                    record.key,
                    int(dict(record.headers)["observed_at"]) - self._epoch,
                    "tombstone",
                )
            else:
                verdict = orjson.loads(record.value)
                yield record.key, verdict["observed_at"] - self._epoch, verdict["spamicity"]
        for letter in clients.read_topic(self.bootstrap, self.topics.dead):
            number = int(dict(letter.headers)[dead_letters.TIMESTAMP]) - self._epoch
            assert letter.value == value_of(number)
            yield letter.key, number, "dead letter"
