"""Creating topics and mending their settings, on a real broker."""

import asyncio

import pytest

from spamicity_cli.kafka_options import run_with_kafka
from stream.kafka import topics
from stream.kafka.connection import BrokerUnreachable, KafkaSettings
from stream.kafka.reading import open_topic
from stream.kafka.topic_checks import mend_settings, replication_problems
from stream.kafka.wire import admin
from stream.kafka.writing import open_writer
from tests.kafka import clients
from tests.stream.service import wait_for

INPUT, VERDICTS = topics.INPUT_TOPIC_CONFIG, topics.VERDICT_TOPIC_CONFIG


def unmended(kafka, topic, needed):
    async def mend():
        async with topics.admin_client(kafka) as client:
            return await mend_settings(client, topic, needed)

    return {problem.setting for problem in run_with_kafka(mend())}


@pytest.mark.parametrize(
    ("needed", "made_with", "left"),
    [
        (VERDICTS, {}, {}),
        (VERDICTS, {"cleanup.policy": "compact,delete"}, {}),
        (VERDICTS, {"cleanup.policy": "delete"}, {"cleanup.policy": "delete"}),
        (VERDICTS, {"min.compaction.lag.ms": "0"}, {"min.compaction.lag.ms": "0"}),
        (INPUT, {"segment.ms": "600000"}, {}),
        (INPUT, {"retention.ms": "-1"}, {}),
        (INPUT, {"retention.ms": "86400000"}, {"retention.ms": "86400000"}),
        (INPUT, {"cleanup.policy": "compact"}, {"cleanup.policy": "compact"}),
    ],
)
def test_inherited_settings_are_mended_and_chosen_ones_reported(broker, needed, made_with, left):
    kafka = KafkaSettings(bootstrap=broker.bootstrap)
    topic = clients.create_topic(broker.bootstrap, config=made_with)
    assert unmended(kafka, topic, needed) == set(left)
    kept = {name: value for name, value in made_with.items() if value != "compact,delete"}
    expected = needed | kept

    def settings():
        return {name: run_with_kafka(topics.topic_setting(kafka, topic, name)) for name in expected}

    wait_for(lambda: settings() == expected, 20)


def test_input_outlasts_dead_letters_and_their_last_segment():
    letters_ms, week_ms = int(topics.DEAD_LETTER_TOPIC_CONFIG["retention.ms"]), 7 * 86_400_000
    assert int(INPUT["retention.ms"]) > letters_ms + week_ms


def test_a_lone_replica_is_a_problem_only_beside_other_brokers():
    found = {"one": admin.TopicInfo(None, {0: 1}, 1), "two": admin.TopicInfo(None, {0: 1}, 2)}
    assert replication_problems(admin.Cluster([1], 1, found)) == []
    assert [p.topic for p in replication_problems(admin.Cluster([1, 2, 3], 1, found))] == ["one"]


def test_no_reader_or_writer_makes_the_broker_create_a_topic(session_broker):
    kafka = KafkaSettings(bootstrap=session_broker.bootstrap, broker_timeout=1)
    topic = clients.unique("absent")

    async def use():
        with pytest.raises(topics.MissingTopic):
            async with open_topic(kafka, topic):
                pass
        with pytest.raises(topics.MissingTopic):
            async with open_writer(kafka, topic) as writer:
                await writer.write_keyed([(b"a.test", b"{}", [])])

    run_with_kafka(use())
    assert topic not in clients.admin(kafka.bootstrap).list_topics(timeout=60).topics
    clients.produce(kafka.bootstrap, topic, [(b"a.test", b"{}")])  # Another client does.


def test_a_reader_notices_a_topic_that_was_made_again_under_it(broker):
    kafka, topic = KafkaSettings(bootstrap=broker.bootstrap), clients.create_topic(broker.bootstrap)
    clients.produce(kafka.bootstrap, topic, [(b"old", b"")] * 3)

    async def read():
        async with open_topic(kafka, topic) as reader:
            ends = await reader.ends()
            await asyncio.to_thread(clients.recreate_topic, kafka.bootstrap, topic)
            clients.produce(kafka.bootstrap, topic, [(b"new", b"")] * 5)
            with pytest.raises(topics.TopicRecreated):
                [run async for run in reader.read({}, ends)]
            return [r.key async for run in reader.read({}, await reader.ends()) for r in run]

    assert run_with_kafka(read()) == [b"new"] * 5


def test_topics_wait_for_the_brokers_that_the_cluster_is_set_up_for(broker, monkeypatch):
    """The real controller refuses. Only the broker's own settings are made up."""

    async def set_up_for_three(client, node, names, real=admin.broker_settings):
        assert set(await real(client, node, names)) == set(names)
        return {"offsets.topic.replication.factor": admin.Setting("3", True)}

    monkeypatch.setattr(admin, "broker_settings", set_up_for_three)
    wanted = {clients.unique("early"): INPUT}
    with pytest.raises(BrokerUnreachable, match=r"3 replicas.*only 1 broker"):
        run_with_kafka(topics.ensure_topics(KafkaSettings(bootstrap=broker.bootstrap), wanted))


@pytest.mark.slow
def test_a_topic_made_while_a_broker_is_down_still_gets_three_replicas(three_brokers):
    three_brokers[2].stop()
    kafka, topic = KafkaSettings(bootstrap=three_brokers[0].bootstrap), clients.unique("early")
    assert run_with_kafka(topics.ensure_topics(kafka, {topic: INPUT}))[topic].replicas == 3
