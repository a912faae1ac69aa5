import asyncio
import random
import re
import shutil
import time
from pathlib import Path

import aiokafka
import orjson
import psutil
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from spamicity.records.json_record import encode_record
from stream.kafka.connection import KafkaSettings
from stream.kafka.topics import topic_setting
from stream.kafka.wire.compression import MAX_EXPANDED_BYTES
from stream.kafka.wire.records import MAX_BATCH_ITEMS
from stream.kafka.writing import Placed, open_writer
from tests.kafka import clients
from tests.kafka.batches import batch_of, produce_batch, sealed
from tests.models import voting_model
from tests.stream.ledger import committed_offsets
from tests.stream.rig import SHUTDOWN_SECONDS, Rig
from tests.stream.service import Topics, wait_for


@pytest.fixture
def rig(broker, tmp_path):
    with Rig(broker.bootstrap, tmp_path) as rig:
        yield rig


@pytest.fixture
def fragile_rig(restartable_broker, tmp_path):
    with Rig(restartable_broker.bootstrap, tmp_path) as rig:
        yield rig


def administer(rig, request, *arguments):
    admin = clients.admin(rig.bootstrap)
    for answer in getattr(admin, request)(*arguments).values():
        answer.result(60)


def configure(rig, topic, name, value):
    entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    administer(rig, "incremental_alter_configs", [resource])
    time.sleep(1)  # The broker applies a setting a moment after accepting it.


def is_working(replica):
    so_far = replica.metric("verdicts_total")
    return wait_for(lambda: replica.metric("verdicts_total") > so_far, what="verdict")


def test_the_ledger_notices_a_record_that_was_passed_over(rig):
    rig.ledger.send(100)
    rig.ledger.flush()
    skipped = ConsumerGroupTopicPartitions(
        rig.topics.group, [TopicPartition(rig.topics.input, 0, 1)]
    )
    administer(rig, "alter_consumer_group_offsets", [skipped])
    rig.replica()
    with pytest.raises(AssertionError, match="1 records are lost"):
        rig.ledger.audit()


def test_kill_9_at_random_moments_loses_nothing(rig):
    moments = random.Random(1)
    rig.ledger.start_feeding()
    for _ in range(3):
        replica = rig.replica().joined()
        time.sleep(moments.uniform(0, 0.8))
        replica.kill()
    rig.replica()
    rig.ledger.audit()


def test_sigterm_under_load_exits_0_and_repeats_nothing(rig):
    rig.ledger.send(60_000)
    rig.ledger.start_feeding(20_000)
    for _ in range(2):
        replica = rig.replica()
        is_working(replica)
        assert replica.stop() == 0
    rig.replica()
    assert rig.ledger.audit() == 0


def test_scaling_from_one_to_three_and_back_under_load_repeats_nothing(rig):
    rig.ledger.start_feeding()
    first = rig.replica()
    is_working(first)
    others = [rig.replica(), rig.replica()]
    for replica in others:
        is_working(replica)
    assert [first.stop(), others[0].stop()] == [0, 0]
    is_working(others[1])
    assert rig.ledger.audit() == 0


def test_a_member_frozen_past_its_timeout_rejoins_and_loses_nothing(rig):
    rig.ledger.start_feeding()
    sleeper, other = rig.replica(), rig.replica()
    for replica in (sleeper, other):
        is_working(replica)
    sleeper.freeze()
    wait_for(lambda: len(other.events("partitions assigned")[-1]["partitions"]) == 3)
    rig.ledger.wait_for_progress()
    joins = len(sleeper.events("partitions assigned"))
    sleeper.resume()
    sleeper.wait_for_event("partitions assigned", joins + 1)
    is_working(sleeper)
    rig.ledger.audit(in_order=False)


def test_a_broker_killed_and_restarted_loses_nothing_and_one_absent_at_start_is_awaited(
    fragile_rig, restartable_broker
):
    rig = fragile_rig
    rig.ledger.start_feeding(1000)
    early = rig.replica()
    is_working(early)
    restartable_broker.kill()
    late = rig.replica()
    late.wait_for_event("session with Kafka failed")
    wait_for(lambda: early.get("/readyz")[0] == 503)
    assert (late.get("/readyz")[0], late.get("/healthz")[0]) == (503, 200)
    restartable_broker.start()
    for replica in (early, late):
        is_working(replica)
        assert replica.get("/readyz")[0] == 200
    rig.ledger.audit()


def test_sigterm_with_the_broker_gone_exits_in_time_and_fails_only_with_work_uncommitted(
    fragile_rig, restartable_broker, tmp_path
):
    rig = fragile_rig
    with Rig(rig.bootstrap, tmp_path / "idle") as idle_rig:
        idle = idle_rig.replica(60)
        # The backlog is written first, as the ledger's own producer may not recover from a freeze.
        rig.ledger.send(400_000)
        rig.ledger.flush()
        idle.joined()
        busy = rig.replica(60)
        wait_for(lambda: busy.metric("verdicts_total"), what="verdict")
        restartable_broker.freeze()
        idle.process.terminate()
        # Far sooner than the 60 s that the broker is otherwise given.
        assert busy.stop(SHUTDOWN_SECONDS + 20) == 1
        assert idle.stop(20) == 0
    assert "work uncommitted" in busy.log
    restartable_broker.start()
    rig.replica()
    rig.ledger.audit()


def test_partitions_added_to_both_topics_are_read_and_written(rig):
    rig.ledger.start_feeding()
    replica = rig.replica()
    is_working(replica)
    wider = [NewPartitions(topic, 5) for topic in (rig.topics.input, rig.topics.output)]
    administer(rig, "create_partitions", wider)
    wait_for(lambda: len(replica.events("partitions assigned")[-1]["partitions"]) == 5)
    wait_for(lambda: clients.end_offsets(rig.bootstrap, rig.topics.output).get(4))
    assert rig.ledger.audit(in_order=False) == 0


def test_while_verdicts_are_refused_nothing_is_committed_memory_is_flat_and_probes_tell(rig):
    replica = rig.replica(broker_timeout=3)
    rig.ledger.send(20_000)
    rig.ledger.audit()
    memory = psutil.Process(replica.process.pid).memory_info().rss
    configure(rig, rig.topics.output, "max.message.bytes", 64)
    rig.ledger.send(300_000)
    wait_for(lambda: replica.get("/healthz")[0] == 503)
    assert rig.ledger.committed() == 20_000
    wait_for(lambda: replica.metric("consumer_lag") > 250_000)
    assert psutil.Process(replica.process.pid).memory_info().rss < memory + 80e6
    assert "MessageSizeTooLarge" in replica.events("session with Kafka failed")[-1]["error"]
    configure(rig, rig.topics.output, "max.message.bytes", 1_000_000)
    rig.ledger.audit()
    assert replica.get("/healthz")[0] == 200


def test_records_that_expired_unread_are_counted_and_the_rest_are_scored(broker, tmp_path):
    with Rig(broker.bootstrap, tmp_path, Topics.created(broker.bootstrap, 1)) as rig:
        rig.ledger.send(100)
        replica = rig.replica()
        rig.ledger.audit()
        assert replica.stop() == 0
        rig.ledger.send(2000)
        rig.ledger.flush()
        administer(rig, "delete_records", [TopicPartition(rig.topics.input, 0, 350)])
        replica = rig.replica()
        assert rig.ledger.audit(expired=range(100, 350)) == 0
        assert replica.metric("expired_records_total") == 250
        assert replica.events("offset out of range")[0]["level"] == "warning"


def test_an_offset_beyond_the_end_is_read_again_from_the_start(rig):
    rig.ledger.send(500)
    rig.ledger.flush()
    place = TopicPartition(rig.topics.input, 0, 10**6)
    administer(
        rig,
        "alter_consumer_group_offsets",
        [ConsumerGroupTopicPartitions(rig.topics.group, [place])],
    )
    replica = rig.replica()
    replica.wait_for_outcomes(500)
    assert rig.ledger.audit() == 0
    assert (replica.metric("offset_resets_total"), replica.metric("expired_records_total")) == (
        1,
        0,
    )


def test_a_batch_damaged_on_disk_is_named_and_never_passed_over(restartable_broker, tmp_path):
    bootstrap = restartable_broker.bootstrap
    with Rig(bootstrap, tmp_path, Topics.created(bootstrap, 1)) as rig:
        for _ in range(2):
            rig.ledger.send(100)
            rig.ledger.flush()
        [segment] = restartable_broker.log.parent.glob(f"data/{rig.topics.input}-0/*.log")
        sound = segment.read_bytes()
        with segment.open("r+b", buffering=0) as file:
            file.write(sound[:-1] + b"\xff")
            fault = rig.replica().wait_for_event("a partition is held up")["error"]
            offset = int(re.search(r"offset (\d+) of partition 0 has a wrong checksum", fault)[1])
            assert offset >= 100
            wait_for(lambda: rig.ledger.committed() == offset)
            file.seek(0)
            file.write(sound)
        assert rig.ledger.audit() == 0


def test_a_bad_model_or_a_lost_registry_never_stops_the_stream(rig, tmp_path):
    good = rig.registry.pointer().current
    rig.ledger.start_feeding()
    running = rig.replica().joined()
    bad = rig.registry.publish(voting_model(cut=5)).manifest.version
    running.freeze()
    rig.registry.promote(bad)
    (tmp_path / "versions" / bad / "arrays.npz").write_bytes(b"half")
    running.resume()
    for replica in (running, rig.replica()):
        assert bad in replica.wait_for_event("reload failed")["error"]
        assert replica.metric("model_info", version=good, role="current") == 1
        assert replica.metric("model_reloads_total", result="refused") == 1
    shutil.move(tmp_path, f"{tmp_path}.gone")
    wait_for(lambda: running.metric("reload_failing", source="registry"))
    is_working(running)
    rig.ledger.audit()


def test_a_topic_that_cannot_be_created_is_named_with_its_settings(broker, tmp_path):
    topics = Topics.unique()
    clients.create_topic(broker.bootstrap, topics.output.replace(".", "_"))  # Kafka sees a clash.
    with Rig(broker.bootstrap, tmp_path, topics) as rig:
        replica = rig.replica()
        assert replica.process.wait(60) == 1
        assert f"{topics.output} with cleanup.policy=compact" in replica.log.splitlines()[-1]
        assert "collides with existing topic" in replica.log
        assert "Traceback" not in replica.log


def test_a_header_name_that_is_not_utf8_stops_nothing(rig):
    """On topics of its own, as confluent-kafka crashes on reading such a record."""
    values = encode_record("odd.example", "abcd", [1] * 4), b"{"
    batch = batch_of([clients.Record(None, value, [("name", b"1")]) for value in values])
    produce_batch(rig.bootstrap, rig.topics.input, sealed(batch.replace(b"name", b"nam\xff")))
    rig.replica().wait_for_outcomes(2)
    [verdict] = clients.read_topic(rig.bootstrap, rig.topics.output)
    [letter] = clients.read_topic(rig.bootstrap, rig.topics.dead)
    assert (verdict.key, letter.headers[0]) == (b"odd.example", ("nam\ufffd", b"1"))


def test_a_compacted_dead_letter_topic_is_refused(rig):
    configure(rig, rig.topics.dead, "cleanup.policy", "compact")
    replica = rig.replica()
    assert replica.process.wait(60) == 1
    assert f"{rig.topics.dead} is compacted" in replica.log


def test_a_backlog_that_expands_hugely_is_taken_in_small_batches(rig):
    page = encode_record("h.example", "abcd", [1] * 4)[:-1] + b',"html":"%b"}' % (b"x" * 200_000)
    replica = rig.replica().joined()
    process = psutil.Process(replica.process.pid)
    before = process.memory_info().rss
    replica.freeze()
    clients.produce(
        rig.bootstrap, rig.topics.input, [(b"h", page)] * 2000, {"compression.type": "zstd"}
    )
    replica.resume()
    peaks = []
    wait_for(
        lambda: peaks.append(process.memory_info().rss) or replica.metric("verdicts_total") >= 2000
    )
    assert max(peaks) < before + 80e6


@pytest.mark.parametrize("timestamp", [-1, time.time_ns() // 1000], ids=["none", "microseconds"])
def test_a_record_without_a_credible_time_is_dated_when_it_is_read(rig, timestamp):
    configure(rig, rig.topics.input, "message.timestamp.after.max.ms", 2**63 - 1)

    async def send_undated():
        async with open_writer(KafkaSettings(bootstrap=rig.bootstrap), rig.topics.input) as writer:
            await writer.write_placed([Placed(0, timestamp, (b"h.example", None, []))])

    started_at = time.time() * 1000
    asyncio.run(send_undated())
    rig.replica().wait_for_outcomes(1)
    [tombstone] = clients.read_topic(rig.bootstrap, rig.topics.output)
    assert started_at <= int(dict(tombstone.headers)["observed_at"]) <= time.time() * 1000


def send_hosts(rig, names):
    records = [(name.encode(), encode_record(name, "abcd", [1] * 4)) for name in names]
    clients.produce(rig.bootstrap, rig.topics.input, records)


def hosts(prefix, count):
    return [f"{prefix}{number}.example" for number in range(count)]


def wait_for_verdicts(rig, names):
    def judged():
        return {r.key.decode() for r in clients.read_topic(rig.bootstrap, rig.topics.output)}

    wait_for(lambda: judged() >= set(names), what="verdict for every host")


def committed_note(rig):
    [place] = committed_offsets(rig.bootstrap, rig.topics.group).values()
    return place.metadata


def test_an_input_topic_made_again_during_a_pause_or_a_stop_is_read_whole(broker, tmp_path):
    with Rig(broker.bootstrap, tmp_path, Topics.created(broker.bootstrap, 1)) as rig:
        send_hosts(rig, hosts("old", 100))
        replica = rig.replica()
        rig.ledger.wait_for_commit_of(100)
        old_note = committed_note(rig)
        replica.freeze()
        clients.recreate_topic(rig.bootstrap, rig.topics.input)
        send_hosts(rig, hosts("new", 300))
        replica.resume()
        wait_for_verdicts(rig, hosts("new", 300))
        assert replica.metric("topics_recreated_total", role="input") == 1
        assert replica.stop() == 0
        assert orjson.loads(committed_note(rig))["topic_id"] != orjson.loads(old_note)["topic_id"]
        clients.recreate_topic(rig.bootstrap, rig.topics.input)
        send_hosts(rig, hosts("newest", 400))
        rig.replica()
        wait_for_verdicts(rig, hosts("newest", 400))


async def commit_in_another_topic(rig):
    """confluent-kafka would add a NUL to the metadata."""
    place, group = aiokafka.TopicPartition(rig.topics.input, 0), rig.topics.group
    consumer = aiokafka.AIOKafkaConsumer(
        bootstrap_servers=rig.bootstrap, group_id=group, enable_auto_commit=False
    )
    async with consumer:
        consumer.assign([place])
        await consumer.commit({place: (100, '{"topic_id":"old","leader_epoch":0}')})


def test_an_offset_committed_in_an_earlier_topic_of_the_same_name_is_not_used(broker, tmp_path):
    with Rig(broker.bootstrap, tmp_path, Topics.created(broker.bootstrap, 1)) as rig:
        rig.ledger.send(300)
        rig.ledger.flush()
        asyncio.run(commit_in_another_topic(rig))
        replica = rig.replica()
        assert rig.ledger.audit() == 0
        assert replica.events("the committed offset is of a deleted topic")


def test_a_deleted_verdict_topic_comes_back_whole(fragile_rig):
    """This has a broker of the tests' own, which would auto-create the topic if we let it."""
    rig, kafka = fragile_rig, KafkaSettings(bootstrap=fragile_rig.bootstrap)
    rig.ledger.start_feeding(200)
    replica = rig.replica()
    is_working(replica)
    clients.delete_topic(rig.bootstrap, rig.topics.output)
    assert replica.wait_for_event("a topic was made again")["topic"] == rig.topics.output
    is_working(replica)
    assert len(clients.end_offsets(rig.bootstrap, rig.topics.output)) == 6
    assert asyncio.run(topic_setting(kafka, rig.topics.output, "cleanup.policy")) == "compact"


@pytest.mark.slow
def test_a_setting_that_is_changed_while_serving_is_noticed(rig):
    replica = rig.replica().joined()
    assert replica.metric("topic_misconfigured", setting="cleanup.policy") == 0
    configure(rig, rig.topics.output, "cleanup.policy", "delete")
    wait_for(lambda: replica.metric("topic_misconfigured", setting="cleanup.policy"))


@pytest.mark.slow
def test_records_written_after_an_unclean_election_are_all_read(three_brokers, tmp_path):
    first, second, bystander = three_brokers
    topics = Topics.unique()
    unclean = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
    clients.create_topic(first.bootstrap, topics.input, 1, unclean, replica_assignment=[[1, 2]])
    with Rig(bystander.bootstrap, tmp_path, topics) as rig:
        send_hosts(rig, hosts("both", 50))
        replica = rig.replica()
        rig.ledger.wait_for_commit_of(50)
        second.stop()
        send_hosts(rig, hosts("lost", 100))
        rig.ledger.wait_for_commit_of(150)
        assert replica.stop() == 0
        first.kill()
        second.start()
        admin = clients.admin(rig.bootstrap)

        def leader():
            return admin.list_topics(timeout=60).topics[topics.input].partitions[0].leader

        wait_for(lambda: leader() == second.node_id)
        first.start()
        send_hosts(rig, hosts("after", 250))
        replica = rig.replica()
        wait_for_verdicts(rig, hosts("after", 250))
        jump = replica.wait_for_event("the log was truncated")
        assert (jump["from_offset"], jump["offset"]) == (150, 50)
        assert replica.metric("offset_resets_total") == 1


@pytest.mark.slow
def test_batches_around_the_limits_keep_the_service_under_500_mb(broker, tmp_path):
    good = encode_record("h.example", "abcd", [1] * 4)
    batches = [
        [clients.Record(b"far.past", bytes(980_000))] * 1000,
        [clients.Record(b"one.value", bytes(MAX_EXPANDED_BYTES - 100))],
        [clients.Record(b"many.headers", bytes(30_000_000), [("", None)] * MAX_BATCH_ITEMS)],
        [clients.Record(b"h.example", good + b" " * 50)] * MAX_BATCH_ITEMS,
    ]
    with Rig(broker.bootstrap, tmp_path, Topics.created(broker.bootstrap, 1)) as rig:
        configure(rig, rig.topics.input, "max.message.bytes", 20_000_000)
        for records in batches:
            produce_batch(rig.bootstrap, rig.topics.input, batch_of(records, codec=4))
        replica = rig.replica(broker_timeout=60)
        replica.wait_for_outcomes(MAX_BATCH_ITEMS + 2)
        assert replica.metric("oversized_records_total") == 1000
        status = Path(f"/proc/{replica.process.pid}/status").read_text()
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        assert peak_kb < 480_000
