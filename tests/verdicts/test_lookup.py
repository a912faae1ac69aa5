import time
from itertools import cycle

import pytest
from confluent_kafka import TopicPartition
from hypothesis import given, settings
from hypothesis import strategies as st

from spamicity import SpamicityError, Verdict
from spamicity.overrides import Overrides
from stream.kafka.connection import KafkaSettings
from stream.verdicts.blocklist import Policy
from stream.verdicts.format import Entry
from stream.verdicts.latest import Latest
from stream.verdicts.lookup import Answer, Lookup, NotReady, answers
from stream.verdicts.lookup.store import Store
from tests.kafka import clients
from tests.kafka.brokers import free_ports
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import DAY, NOW, VerdictTopic, tombstone, verdict
from tests.stream.service import wait_for


def following(topic, store=None, **options):
    return Lookup(topic.bootstrap, topic=topic.name, store=store, **options)


def blocked(lookup, *hosts):
    """Those of the hosts that are blocked, or None while there are no answers."""
    try:
        return [answer.host for answer in lookup.answers(hosts) if answer.blocked]
    except NotReady:
        return None


def rebuilds(lookup, cause):
    name = "spamicity_lookup_rebuilds_total"
    return lookup.metrics.registry.get_sample_value(name, {"cause": cause})


@st.composite
def topic_entries(draw):
    host = draw(st.sampled_from(["a.test", "b.test", "[::1]:81"]))
    label = draw(st.sampled_from(["spam", "normal", None]))
    at = draw(st.sampled_from([-1, 1, 2, 3, 2**63 - 1]))
    fields = {"id": draw(st.text(max_size=3)), "spamicity": draw(st.floats(-1, 1)), "model": "m"}
    body = label and Verdict(host=host, label=label, **fields)
    return Entry(host, at, draw(st.integers(0, 2)), body)


@settings(max_examples=25)
@given(st.lists(st.lists(topic_entries(), max_size=5), max_size=4))
def test_store_holds_what_a_reader_in_memory_would(tmp_path_factory, batches):
    store, latest, newest = Store(tmp_path_factory.mktemp("store")), Latest(3), {}
    for batch in batches:
        store.add(batch, 3, store.progress)
        newest |= {entry.host: entry.verdict for entry in batch if latest.add(entry)}
    assert [stored.verdict for stored in store.get(list(newest))] == list(newest.values())
    assert store.progress.hosts == sum(map(bool, newest.values()))
    spam = {host for host, label in latest.standings.items() if label.label == "spam"}
    assert dict(store.spam_hosts()).keys() == spam
    store.close()


def test_answers_follow_new_verdicts_and_a_changed_overrides_file(broker, tmp_path):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test"), verdict("b.test", at=NOW - 8 * DAY)])
    (rules := tmp_path / "overrides").write_text("z.test allow\n")
    with following(topic, overrides=rules, max_age="1w") as lookup:
        assert lookup.is_blocked("HTTPS://A.test:443/page?x=1")
        expired, unknown, bad = lookup.answers(["b.test", "c.test", "not a host"])
        assert (expired.blocked, expired.verdict.label) == (False, "spam")
        assert unknown == Answer("c.test", False, None)
        assert (bad.blocked, "is not a host name" in bad.error) == (False, True)

        topic.add(tombstone("a.test", NOW + 1), verdict("c.test"))
        wait_for(lambda: blocked(lookup, "a.test", "c.test") == ["c.test"])
        rules.write_text("*.a.test deny\nc.test allow\n")
        wait_for(lambda: blocked(lookup, "x.a.test", "c.test") == ["x.a.test"])


def test_counts_equal_the_length_of_the_list_under_any_rules(broker):
    names = ["a.test", "x.a.test", "y.x.a.test", "ba.test", "x-a.test", "c.test"]
    hosts = [*names, *(f"{name}:81" for name in names)]
    kinds = cycle([("spam", NOW), ("normal", NOW), ("spam", NOW - 40 * DAY), *[("spam", NOW)] * 2])
    topic = VerdictTopic(broker.bootstrap, [verdict(host, *next(kinds)) for host in hosts])
    actions = st.sampled_from(["allow", "deny"])
    host_rules = st.dictionaries(st.sampled_from([*hosts, "new.test"]), actions)

    @settings(max_examples=60)
    @given(host_rules, st.dictionaries(st.sampled_from(names), actions))
    def check(by_host, by_domain):
        lookup.policy = lambda: Policy(NOW, 30 * DAY, Overrides(by_host, by_domain))
        assert lookup.counts() == (len(lookup.blocklist().hosts), 0)

    with following(topic) as lookup:
        check()


def test_restart_reads_only_what_is_new(broker, tmp_path):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test"), verdict("b.test")])
    with following(topic, tmp_path), pytest.raises(SpamicityError, match="another lookup"):
        following(topic, tmp_path)
    topic.add(tombstone("a.test", NOW + 1))
    with following(topic, tmp_path) as lookup:
        assert blocked(lookup, "a.test", "b.test") == ["b.test"]
        assert (lookup.store.progress.records, rebuilds(lookup, "records_missed")) == (3, 0)


def test_with_kafka_away_a_full_store_answers_with_its_age(broker, tmp_path, monkeypatch):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test")])
    with following(topic, tmp_path / "full"):
        pass
    monkeypatch.setattr(answers, "STALE_AFTER_SECONDS", 0.5)
    nobody = KafkaSettings(bootstrap=f"127.0.0.1:{free_ports(1)[0]}")
    with Lookup(nobody, topic=topic.name, store=tmp_path / "full") as lookup:
        wait_for(lambda: lookup.answers(["a.test"])[0].age_seconds)
        assert lookup.is_blocked("a.test")
    with pytest.raises(SpamicityError, match="cannot reach"), Lookup(nobody):
        pass


@pytest.mark.parametrize("is_running", [True, False])
def test_topic_made_again_is_noticed_though_it_is_longer(broker, tmp_path, is_running):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test"), verdict("b.test")], partitions=1)
    new_verdicts = [verdict("b.test", "normal", NOW - 1), verdict("c.test"), verdict("d.test")]
    with following(topic, tmp_path) as lookup:
        if is_running:
            topic.make_again(new_verdicts)
            wait_for(lambda: blocked(lookup, "a.test", "c.test") == ["c.test"])
    if not is_running:
        topic.make_again(new_verdicts)
    with following(topic, tmp_path) as lookup:
        assert blocked(lookup, "a.test", "b.test", "c.test") == ["c.test"]
        assert lookup.blocklist()[:2] == (["c.test", "d.test"], ["a.test"])
        assert lookup.counts() == (2, 1)


def test_topic_that_was_missing_is_no_fault_while_its_successor_is_read(broker, monkeypatch):
    topic, faults = VerdictTopic(broker.bootstrap, [verdict("a.test")]), []
    with following(topic) as lookup:
        monkeypatch.setattr(
            lookup.metrics.rebuilds.labels("topic_replaced"),
            "inc",
            lambda: faults.append(lookup.follower.fault),
        )
        topic.make_again([], meanwhile=lambda: wait_for(lambda: lookup.follower.fault))
        assert wait_for(lambda: faults) == [None]


def test_records_deleted_while_it_was_stopped_are_noticed(broker, tmp_path):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test")], partitions=1)
    with following(topic, tmp_path):
        topic_start = TopicPartition(topic.name, 0, 2)
    topic.add(tombstone("a.test", NOW + 1), verdict("b.test"))
    admin = clients.admin(broker.bootstrap)
    admin.delete_records([topic_start])[topic_start].result(60)
    with following(topic, tmp_path) as lookup:
        assert lookup.blocklist()[:2] == (["b.test"], [])


@pytest.mark.slow
def test_tombstone_compacted_away_while_it_was_stopped_is_noticed(broker, tmp_path):
    eager = {"cleanup.policy": "compact", "delete.retention.ms": "1", "segment.ms": "100"}
    eager["min.cleanable.dirty.ratio"] = "0"
    topic = VerdictTopic(broker.bootstrap, [verdict("b.test"), verdict("a.test")], 1, eager)
    with following(topic, tmp_path):
        pass
    topic.add(tombstone("a.test", NOW + 1))
    give_up_at = time.monotonic() + 120
    while any(record.key == b"a.test" for record in topic.records()):
        assert time.monotonic() < give_up_at
        topic.add(verdict("filler.test", "normal"))
        time.sleep(1)
    with following(topic, tmp_path) as lookup:
        assert blocked(lookup, "a.test", "b.test") == ["b.test"]
        assert rebuilds(lookup, "records_missed") == 1


def test_topic_of_other_records_never_gives_answers(broker, tmp_path):
    topic = VerdictTopic(broker.bootstrap, [Record(b"a.test", b'{"host": "a.test"}')])
    for _ in range(2):
        with pytest.raises(SpamicityError, match="is a verdict"), following(topic, tmp_path):
            pass


@pytest.mark.slow
def test_answers_go_on_through_an_outage_and_are_current_after_it(restartable_broker):
    topic = VerdictTopic(restartable_broker.bootstrap, [verdict("a.test")])
    with following(topic) as lookup:
        restartable_broker.stop()
        wait_for(lambda: lookup.answers(["a.test"])[0].age_seconds)
        assert lookup.is_blocked("a.test")
        restartable_broker.start()
        topic.add(verdict("b.test"))
        wait_for(lambda: lookup.is_blocked("b.test"))
        wait_for(lambda: lookup.answers(["a.test"])[0].age_seconds is None)
        assert rebuilds(lookup, "topic_replaced") == rebuilds(lookup, "records_missed") == 0
