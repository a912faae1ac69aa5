import time

import pytest

from stream.kafka.writing import TopicWriter
from tests.kafka.verdict_topic import NOW, VerdictTopic, compacted, latest, observed_at, verdict
from tests.stream.service import wait_for


@pytest.fixture
def allowing(tmp_path):
    (tmp_path / "overrides").write_text("*.good.example allow\n")
    return ["--overrides", tmp_path / "overrides"]


def labels(records):
    return {host: each["label"] for host, each in latest(records).items() if each}


def test_unblock_corrects_allowed_hosts_only_and_only_once(cli, broker, allowing):
    reasons = [{"feature": "a", "value": 1, "contribution": 1}]
    records = [
        verdict("www.good.example", id="7", reasons=reasons),
        verdict("good.example:8080", "suspect"),
        verdict("fine.good.example", "normal"),
        verdict("bad.example"),
    ]
    topic, hosts = VerdictTopic(broker.bootstrap, records), "good.example:8080\nwww.good.example\n"
    assert cli("unblock", *topic.options, *allowing, "--dry-run")[:2] == (0, hosts)
    assert len(topic.records()) == 4

    assert cli("unblock", *topic.options, *allowing)[:2] == (0, hosts)
    assert latest(topic.records())["www.good.example"] == {
        "host": "www.good.example",
        "id": "7",
        "label": "normal",
        "spamicity": 0.9,
        "model": "m1",
        "observed_at": NOW + 1,
        "override": "allow",
    }
    assert cli("blocklist", *topic.options).out == "bad.example\n"
    assert cli("unblock", *topic.options, *allowing)[:2] == (0, "")
    assert len(topic.records()) == 6


def test_retract_withdraws_only_that_models_standing_spam(cli, broker):
    records = [
        verdict("wrong.example", model="bad"),
        verdict("denied.example", model="bad", override="deny"),
        verdict("normal.example", "normal", model="bad"),
        verdict("other.example", model="good"),
        verdict("rescored.example", model="bad"),
        verdict("rescored.example", model="good", at=NOW + 5),
    ]
    topic = VerdictTopic(broker.bootstrap, records)
    assert cli("retract", "bad", *topic.options)[:2] == (0, "wrong.example\n")
    (tombstone,) = [record for record in topic.records() if record.value is None]
    assert (tombstone.key, observed_at(tombstone)) == (b"wrong.example", NOW + 1)
    assert len(topic.records()) == len(records) + 1
    blocked = ["denied.example", "other.example", "rescored.example"]
    assert cli("blocklist", *topic.options).out.split() == blocked


def test_retract_takes_several_versions_and_names_one_without_verdicts(cli, broker):
    topic = VerdictTopic(broker.bootstrap, [verdict(f"{m}.example", model=m) for m in "abc"])
    status, out, err = cli("retract", "a", "b", "idle", *topic.options)
    assert (status, out, "'idle'" in err) == (0, "a.example\nb.example\n", True)


def test_retract_of_an_unknown_version_fails_and_names_the_known_ones(cli, broker):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.example", model="20270102-abc")])
    status, _, err = cli("retract", "20270102", *topic.options)
    assert status == 1
    assert "20270102-abc" in err


def test_retracted_verdicts_do_not_return_once_kafka_has_compacted(cli, broker):
    records = [
        # Left behind when partitions were added.
        *(verdict("moved.example", model="bad", at=NOW - n, partition=n) for n in range(3)),
        # Written late by a replica that had been frozen.
        verdict("late.example", "normal", model="good"),
        verdict("late.example", model="bad", at=NOW - 1),
    ]
    eager = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    topic = VerdictTopic(broker.bootstrap, records, config=eager)
    assert cli("retract", "bad", *topic.options).status == 0
    assert labels(topic.records()) == {"late.example": "normal"}
    assert labels(compacted(topic.records())) == {"late.example": "normal"}

    def is_compacted():
        topic.add(*(verdict("filler", "normal", partition=n) for n in range(3)))
        time.sleep(0.2)
        return all(b'"bad"' not in (record.value or b"") for record in topic.records())

    wait_for(is_compacted)
    assert cli("blocklist", *topic.options)[:2] == (0, "")


@pytest.mark.parametrize("delay", [0, 1, 1000])
def test_verdict_published_during_a_retraction_is_not_buried(cli, broker, monkeypatch, delay):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.example", model="bad")])
    newer = [verdict("a.example", "suspect", model="good", at=NOW + delay)]
    write = TopicWriter.write_placed

    async def write_after_the_service(writer, records):
        topic.add(*newer)
        newer.clear()
        await write(writer, records)

    monkeypatch.setattr(TopicWriter, "write_placed", write_after_the_service)
    assert cli("retract", "bad", *topic.options).status == 0
    records = topic.records()
    assert [record.value is None for record in records] == [False, False, True, False]
    assert labels(records) == labels(compacted(records)) == {"a.example": "suspect"}


def test_retraction_that_the_service_keeps_undoing_gives_up_with_advice(cli, broker, monkeypatch):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.example", model="bad")])
    write, times = TopicWriter.write_placed, iter(range(NOW + 10, NOW + 1000, 10))

    async def write_before_the_service(writer, records):
        await write(writer, records)
        topic.add(verdict("a.example", model="bad", at=next(times)))

    monkeypatch.setattr(TopicWriter, "write_placed", write_before_the_service)
    monkeypatch.setattr("stream.verdicts.corrections._MOST_ROUNDS", 2)
    status, _, err = cli("retract", "bad", *topic.options)
    assert status == 1
    assert "roll back" in err
