import json
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition

from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from spamicity.verdicts import Reject
from stream.dead_letters import dead_letter
from tests.kafka import clients
from tests.kafka.clients import Record, produce, read_topic
from tests.kafka.verdict_topic import DAY, NOW, tombstone, verdict
from tests.models import voting_model
from tests.stream.service import Service, Topics

OLD_TIME = "spamicity.observed_at"


def record(host, at=NOW, key=True, **fields):
    value = json.dumps({"host": host, **fields}).encode()
    return Record(host.encode() if key else None, value, [], at)


class Pipeline:
    """Three topics, left as a service would leave them."""

    def __init__(self, cli, bootstrap):
        self.cli, self.bootstrap = cli, bootstrap
        self.topics = Topics.created(bootstrap, partitions=2)

    def fail(self, *records, max_letter_bytes=10_000, config=None):
        """Put records on the input topic, and make them dead letters."""
        new = self.added_by(lambda: produce(self.bootstrap, self.topics.input, records, config))
        sources = [SimpleNamespace(**each._asdict(), topic=self.topics.input) for each in new]
        letters = [dead_letter(s, Reject("bad_feature", "?"), max_letter_bytes) for s in sources]
        produce(self.bootstrap, self.topics.dead, letters)
        return new

    def replay(self):
        """Returns the records put back, and keeps the status and the output."""

        def run():
            options = ["--bootstrap", self.bootstrap, "--group", self.topics.group]
            self.status, self.out, self.err = self.cli("replay", *options, *self.topics.options())

        return self.added_by(run)

    def added_by(self, action):
        ends = clients.end_offsets(self.bootstrap, self.topics.input)
        action()
        records = read_topic(self.bootstrap, self.topics.input)
        return [each for each in records if each.offset >= ends[each.partition]]


@pytest.fixture
def pipeline(cli, broker):
    return Pipeline(cli, broker.bootstrap)


def without_offsets(records):
    return sorted((each._replace(offset=None) for each in records), key=repr)


def test_dead_letters_return_once_exactly_as_they_first_came(pipeline):
    headers = [("trace", b"1"), ("spamicity.reason", b"the producer's own"), ("empty", None)]
    originals = pipeline.fail(
        record("a.test", at=NOW - 5000)._replace(headers=headers),
        Record(None, b"\xff not JSON", [], NOW - 7),
        Record(None, None, [], NOW - 9),
    )
    assert without_offsets(pipeline.replay()) == without_offsets(originals)
    assert (pipeline.status, pipeline.out, pipeline.err) == (0, "Replayed: 3\n", "")
    assert pipeline.replay() == []
    assert (pipeline.status, pipeline.out) == (0, "Replayed: 0\n")


def test_hosts_with_a_later_verdict_or_tombstone_are_skipped(pipeline):
    hosts = ["HTTP://Scored.test/", "gone.test", "earlier.test", "unknown.test"]
    pipeline.fail(
        *(record(host, key=False) for host in hosts), Record(b"packed.test", b"\0", [], NOW)
    )
    later = [
        verdict("scored.test", at=NOW + 1),
        verdict("packed.test", at=NOW + 1),
        tombstone("gone.test", at=NOW + 1),
        verdict("earlier.test", at=NOW - 1),
    ]
    produce(pipeline.bootstrap, pipeline.topics.output, later)
    assert {json.loads(each.value)["host"] for each in pipeline.replay()} == set(hosts[2:])
    assert "later verdict or tombstone: 3" in pipeline.out


def test_a_letter_whose_time_ties_with_a_verdict_is_replayed(pipeline):
    pipeline.fail(record("a.test"))
    produce(pipeline.bootstrap, pipeline.topics.output, [verdict("a.test", at=NOW)])
    assert len(pipeline.replay()) == 1


def test_letters_of_a_period_that_was_set_aside_stay_where_they_are(pipeline, tmp_path):
    pipeline.fail(record("before.test", at=NOW - 11), record("during.test", at=NOW - 10))
    Registry(tmp_path).publish(voting_model())
    options = [
        "--registry",
        tmp_path,
        "--bootstrap",
        pipeline.bootstrap,
        *pipeline.topics.options(),
    ]
    assert pipeline.cli("retract", "--since", NOW - 10, *options).status == 0
    assert [each.key for each in pipeline.replay()] == [b"before.test"]
    assert "set aside by `retract`: 1" in pipeline.out


def test_a_record_that_kafka_would_soon_delete_is_sent_with_its_time_in_a_header(pipeline):
    [original] = pipeline.fail(record("a.test", at=NOW - 4 * DAY))
    [copy] = pipeline.replay()
    assert copy.timestamp >= NOW
    assert (copy.value, copy.headers) == (original.value, [(OLD_TIME, b"%d" % original.timestamp)])


def test_copies_of_a_letter_and_other_records_are_not_replayed(pipeline):
    pipeline.fail(record("a.test"))
    (letter,) = read_topic(pipeline.bootstrap, pipeline.topics.dead)
    elsewhere = [*(dict(letter.headers) | {"spamicity.topic": b"another"}).items()]
    others = [letter, letter._replace(headers=elsewhere), Record(b"a", b"no headers")]
    produce(pipeline.bootstrap, pipeline.topics.dead, others)
    assert len(pipeline.replay()) == 1
    assert "another dead letter: 1" in pipeline.out
    assert "--input-topic: 2" in pipeline.out


def test_a_run_that_lost_its_place_sends_no_record_twice(pipeline):
    def forget():
        group = f"{pipeline.topics.group}.replay.{pipeline.topics.input}"
        admin = clients.admin(pipeline.bootstrap)
        admin.delete_consumer_groups([group])[group].result(60)

    pipeline.fail(record("a.test"))
    assert len(pipeline.replay()) == 1
    forget()
    assert pipeline.replay() == []  # It is still waiting to be scored.

    pipeline.fail(record("a.test"))  # It fails again, and so has two letters.
    forget()
    assert len(pipeline.replay()) == 1


def test_omitted_values_are_fetched_from_the_source(pipeline):
    originals = pipeline.fail(
        record("a.test", padding="x" * 20_000),
        record("b.test")._replace(headers=[("big", b"x" * 20_000)]),
    )
    assert all(each.value is None for each in read_topic(pipeline.bootstrap, pipeline.topics.dead))
    assert without_offsets(pipeline.replay()) == without_offsets(originals)


def test_unrecoverable_records_are_reported_and_do_not_block_the_rest(pipeline):
    (expired,) = pipeline.fail(record("expired.test", padding="x" * 20_000))
    admin = clients.admin(pipeline.bootstrap)
    place = TopicPartition(pipeline.topics.input, expired.partition, expired.offset + 1)
    admin.delete_records([place])[place].result(60)
    fits_only_compressed = {"compression.type": "gzip", "message.max.bytes": 5_000_000}
    pipeline.fail(
        record("huge.test", padding="x" * 2_000_000), record("ok.test"), config=fits_only_compressed
    )
    assert [each.key for each in pipeline.replay()] == [b"ok.test"]
    assert pipeline.status == 1
    assert "no longer has it: 1" in pipeline.out
    assert "max.message.bytes: 1" in pipeline.out


def test_replay_beside_the_service_mends_what_it_can_and_ends(pipeline, tmp_path):
    bootstrap, topics, registry = pipeline.bootstrap, pipeline.topics, Registry(tmp_path)
    registry.publish(voting_model())
    encoder = PackedEncoder("abcd")
    packed = Record(*encoder.encode("packed.test", [1, 1, 1, 1]), NOW - 6 * DAY)
    produce(bootstrap, topics.input, [packed, Record(b"broken.test", b"{")])
    with Service(tmp_path, bootstrap, topics) as service:
        service.wait_for_outcomes(2)
        assert service.stop() == 0
    registry.save_layout(encoder.layout)
    with Service(tmp_path, bootstrap, topics) as service:
        service.joined()
        assert len(pipeline.replay()) == 2
        service.wait_for_outcomes(2)
    (mended,) = [json.loads(each.value) for each in read_topic(bootstrap, topics.output)]
    assert (mended["host"], mended["observed_at"]) == ("packed.test", NOW - 6 * DAY)
    assert len(read_topic(bootstrap, topics.dead)) == 3
