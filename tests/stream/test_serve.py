import json
import time

import msgspec
import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

import spamicity
from spamicity.records.json_record import encode_record
from spamicity.registry import Registry
from stream import dead_letters
from tests.kafka import clients
from tests.kafka.clients import Record, produce, read_topic
from tests.kafka.verdict_topic import NOW, compacted
from tests.models import voting_model
from tests.stream.compaction import compact
from tests.stream.service import Service, Topics, wait_for

NAMES = ["a", "b", "c", "d"]


def record(host, votes=4, id=None):
    """A record that `voting_model` gives this many spam votes."""
    return Record(host.encode(), encode_record(host, NAMES, [1] * votes + [0] * (4 - votes), id))


def verdicts_on(broker, topics):
    return [json.loads(r.value) for r in read_topic(broker.bootstrap, topics.output) if r.value]


def labels_of(records):
    return {json.loads(record.value)["label"] for record in records}


@pytest.fixture(scope="module")
def running(broker, tmp_path_factory):
    """One service for the tests that only send it records. It creates its own topics."""
    registry = Registry(tmp_path_factory.mktemp("registry"))
    registry.publish(voting_model())
    topics = Topics.unique()
    with Service(registry.location, broker.bootstrap, topics, "--explain") as service:
        service.registry, service.topics = registry, topics
        yield service.joined()


@pytest.fixture
def exchange(broker, running):
    """Send records; return the verdict topic's new records, and the new dead letters."""
    topics = running.topics

    def held():
        return [read_topic(broker.bootstrap, name) for name in (topics.output, topics.dead)]

    def send(records, config=None, expect=None):
        before = held()
        seen = [{(r.partition, r.offset) for r in old} for old in before]
        produce(broker.bootstrap, topics.input, records, config)
        running.wait_for_outcomes(sum(map(len, before)) + (expect or len(records)))
        return [
            [r for r in now if (r.partition, r.offset) not in old]
            for now, old in zip(held(), seen, strict=True)
        ]

    return send


def test_missing_topics_are_created_compacted_and_with_thirty_days(broker, running):
    admin = clients.admin(broker.bootstrap)

    def setting(topic, name):
        [answer] = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return answer.result(30)[name].value

    assert setting(running.topics.output, "cleanup.policy") == "compact"
    assert setting(running.topics.dead, "retention.ms") == str(30 * 86_400_000)


def test_a_verdict_is_keyed_by_canonical_host_and_names_its_model_and_time(running, exchange):
    observed_at = int(time.time() * 1000) - 5000
    sent = record("HTTP://WWW.Faß.de:80/page", votes=3, id="crawl-7/81")
    [published], dead = exchange([sent._replace(timestamp=observed_at)])
    assert not dead
    assert published.key == b"www.xn--fa-hia.de"
    assert json.loads(published.value) == {
        "host": "www.xn--fa-hia.de",
        "id": "crawl-7/81",
        "label": "suspect",
        "spamicity": 0.5,
        "model": running.registry.pointer().current,
        "observed_at": observed_at,
    }


def test_verdicts_land_on_the_partitions_that_the_java_client_chooses(broker, running, exchange):
    published, _ = exchange([record(f"{'x' * (n % 9)}{n}.example") for n in range(200)])
    twin = clients.create_topic(broker.bootstrap, partitions=6)
    produce(broker.bootstrap, twin, [(r.key, b"") for r in published])
    expected = {r.key: r.partition for r in read_topic(broker.bootstrap, twin)}
    assert {r.key: r.partition for r in published} == expected
    assert len(set(expected.values())) == 6


def test_explain_adds_reasons_to_spam_verdicts_only(exchange):
    published, _ = exchange([record("spam.example", 4), record("fine.example", 0)])
    assert {r.key: "reasons" in json.loads(r.value) for r in published} == {
        b"spam.example": True,
        b"fine.example": False,
    }


def test_a_bad_record_is_dead_lettered_whole_and_its_batch_is_scored(running, exchange):
    bad = Record(b"bad.example", b'{"host": \xff', [("trace", b"t1"), ("empty", None)], 1_700_000)
    published, [letter] = exchange([record("a.example"), bad, record("b.example")])
    assert {r.key for r in published} == {b"a.example", b"b.example"}
    assert (letter.key, letter.value, letter.headers[:2]) == bad[:3]
    headers = dict(letter.headers)
    assert headers[dead_letters.REASON] == b"bad_json"
    assert headers[dead_letters.TOPIC] == running.topics.input.encode()
    assert headers[dead_letters.TIMESTAMP] == b"1700000"
    assert letter.timestamp > 1_700_000, "retention must count from the rejection"


def test_one_batch_of_very_many_records_is_scored_whole(exchange):
    records = [record(f"many{n}.example")._replace(partition=0) for n in range(9000)]
    published, _ = exchange(records, {"compression.type": "zstd", "linger.ms": 1000})
    assert sorted(r.key for r in published) == sorted(r.key for r in records)


def test_a_dead_letter_too_large_for_the_broker_points_to_its_source(broker, running, exchange):
    value = b"x" * 1_048_400
    _, [letter] = exchange([Record(b"big.example", value)], {"message.max.bytes": 2_000_000})
    headers = dict(letter.headers)
    assert (letter.value, headers[dead_letters.OMITTED]) == (None, b"value")
    place = int(headers[dead_letters.PARTITION]), int(headers[dead_letters.OFFSET])
    source = {
        (r.partition, r.offset): r for r in read_topic(broker.bootstrap, running.topics.input)
    }
    assert source[place].value == value


def test_a_null_value_passes_as_a_tombstone_only_under_a_valid_host(exchange):
    [tombstone], [letter] = exchange([(b"Gone.Example", None, None, 1234), (b"not a host", None)])
    assert tombstone[:3] == (b"gone.example", None, [("observed_at", b"1234")])
    assert dict(letter.headers)[dead_letters.REASON] == b"bad_host"


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input_is_scored(exchange, codec):
    records = [record(f"{codec}{n}.example") for n in range(50)]
    published, _ = exchange(records, {"compression.type": codec})
    assert {r.key for r in published} == {r.key for r in records}


def test_records_of_an_aborted_transaction_are_not_scored(broker, running, exchange):
    name = clients.unique("transaction")
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(running.topics.input, record("aborted.example").value, partition=0)
    producer.flush(60)
    producer.abort_transaction(60)
    exchange([record("after.example")._replace(partition=0)])
    hosts = {verdict["host"] for verdict in verdicts_on(broker, running.topics)}
    assert "after.example" in hosts
    assert "aborted.example" not in hosts


def test_packed_records_are_scored_once_their_layout_is_in_the_registry(running, exchange):
    encoder = spamicity.PackedEncoder(["d", "extra", "C", "b", "a"])
    packed = encoder.encode("Packed.Example", [1, 7, 1, 1, 0], id="p1")
    _, [letter] = exchange([packed])
    assert dict(letter.headers)[dead_letters.REASON] == b"unknown_layout"
    running.registry.save_layout(encoder.layout)
    [published], _ = exchange([packed])
    verdict = json.loads(published.value)
    assert (verdict["host"], verdict["id"], verdict["spamicity"]) == ("packed.example", "p1", 0.5)


def test_a_long_run_of_rejects_is_loud_and_clears_when_good_records_return(running, exchange):
    renamed = encode_record("old.example", ["w", "x", "y", "z"], [1, 1, 1, 1])
    exchange([(b"old.example", renamed)] * 700)
    assert running.metric("mostly_rejected") == 1
    assert running.events("most records are being rejected")[0]["reason"] == "missing_features"
    assert running.get("/healthz")[0] == running.get("/readyz")[0] == 200
    exchange([record("good.example")] * 1000)
    assert running.metric("mostly_rejected") == 0


def test_metrics_agree_with_the_topic(broker, running, exchange):
    exchange([record("a.co.uk", 4), record("b.co.uk", 0), record("c.invalid-tld", 3)])
    verdicts = verdicts_on(broker, running.topics)
    for label in ("normal", "suspect", "spam"):
        count = sum(verdict["label"] == label for verdict in verdicts)
        assert running.metric("verdicts_total", label=label) == count
    assert running.metric("tld_verdicts_total", tld="uk") == 2
    assert running.metric("score_count") == len(verdicts)
    assert running.metric("score_bucket", le="0.0") == running.metric(
        "verdicts_total", label="normal"
    )
    assert "invalid-tld" not in running.get("/metrics")[1]
    wait_for(lambda: [sample.value for sample in running.samples("consumer_lag")] == [0] * 6)


def test_a_late_record_leaves_the_newer_verdict_standing_after_compaction(broker, tmp_path):
    Registry(tmp_path).publish(voting_model())
    bootstrap, topics = broker.bootstrap, Topics.created(broker.bootstrap)
    hosts = [f"h{n}.example" for n in range(100)]

    def send(votes, at):
        records = [record(host, votes)._replace(timestamp=at) for host in hosts]
        produce(bootstrap, topics.input, records)

    # The first replica is killed before it can have seen to the first late records.
    with Service(tmp_path, bootstrap, topics, "--session-timeout", 2) as service:
        send(0, NOW)
        send(4, NOW - 1000)
        service.wait_for_outcomes(200)
    with Service(tmp_path, bootstrap, topics) as service:
        service.joined()
        wait_for(lambda: labels_of(compacted(read_topic(bootstrap, topics.output))) == {"normal"})
        scored = service.metric("verdicts_total")
        send(4, NOW - 2000)
        service.wait_for_outcomes(scored + 100)
        wait_for(lambda: service.metric("restored_verdicts_total") >= 100)
        assert service.metric("order_check_failing") == 0
        assert service.stop() == 0
    compact(bootstrap, topics.output)
    records = [each for each in read_topic(bootstrap, topics.output) if each.value]
    assert (len(records), labels_of(records)) == (100, {"normal"})


def test_on_the_embedded_broker_a_new_model_takes_over_and_verdicts_match_the_api(
    embedded_broker, tmp_path
):
    registry, topics = Registry(tmp_path), Topics.unique()
    first = registry.publish(voting_model(cut=0.3)).manifest.version
    rows = np.random.default_rng(0).random((400, 4))
    values = [encode_record(f"h{n}.example", NAMES, row, n) for n, row in enumerate(rows)]
    with Service(tmp_path, embedded_broker, topics) as service:
        produce(embedded_broker, topics.input, [(None, value) for value in values[:200]])
        service.wait_for_outcomes(200)
        second = registry.publish(voting_model(cut=0.6), promote=True).manifest.version
        wait_for(lambda: service.metric("model_info", version=second, role="current"))
        produce(embedded_broker, topics.input, [(None, value) for value in values[200:]])
        service.wait_for_outcomes(400)
        assert service.metric("model_info") == service.metric("model_reloads_total") == 1
        assert service.stop() == 0

    served = [
        json.loads(r.value) | {"observed_at": 0} for r in read_topic(embedded_broker, topics.output)
    ]
    expected = spamicity.load(tmp_path, first).score(values[:200])
    expected += spamicity.load(tmp_path, second).score(values[200:])
    assert sorted(served, key=lambda verdict: verdict["id"]) == [
        msgspec.to_builtins(verdict) | {"observed_at": 0} for verdict in expected
    ]


def test_overrides_and_a_shadow_are_followed_while_serving(broker, tmp_path):
    registry, topics = Registry(tmp_path / "models"), Topics.created(broker.bootstrap, 1)
    registry.publish(voting_model())
    overrides = tmp_path / "overrides.txt"
    overrides.write_text("*.partner.example allow\n")
    hosts = [record("www.partner.example", 4), record("other.example", 0)]
    with Service(registry.location, broker.bootstrap, topics, "--overrides", overrides) as service:
        produce(broker.bootstrap, topics.input, hosts)
        service.wait_for_outcomes(2)
        overrides.write_text("other.example deny\n")
        registry.set_shadow(registry.publish(voting_model(cut=2)).manifest.version)
        service.wait_for_event("overrides changed")
        wait_for(lambda: service.metric("model_info", role="shadow"))
        produce(broker.bootstrap, topics.input, hosts)
        service.wait_for_outcomes(4)
        assert service.metric("shadow_verdicts_total") == 2
        assert service.metric("shadow_disagreements_total") == 1
    verdicts = verdicts_on(broker, topics)
    assert {verdict["model"] for verdict in verdicts} == {registry.pointer().current}
    assert [(verdict["label"], verdict.get("override")) for verdict in verdicts] == [
        ("normal", "allow"),
        ("normal", None),
        ("spam", None),
        ("spam", "deny"),
    ]
