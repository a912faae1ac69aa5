import json

import pytest
from confluent_kafka.admin import NewPartitions

from spamicity import PackedEncoder, Registry
from stream.verdicts import search
from stream.verdicts.lookup import Lookup
from tests.kafka import clients
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import DAY, NOW, VerdictTopic, tombstone, verdict
from tests.models import model_of, tree
from tests.stream.service import wait_for

TEXTS = {"title": "Cheap\x1b[2J\npills", "addresses": "http://a.test/ http://a.test/buy"}


def record(host, words, at=NOW, **fields):
    value = {"host": host, "features": {"home_words": words}} | TEXTS
    return Record(host.encode(), json.dumps(value).encode(), timestamp=at)._replace(**fields)


def others(count, label="normal"):
    return [verdict(f"{number}.other.test", label) for number in range(count)]


@pytest.fixture(scope="module")
def options(broker, tmp_path_factory):
    """The model that gave the verdicts is no longer the current one."""
    folder = tmp_path_factory.mktemp("models")
    registry = Registry(folder)
    model = registry.publish(model_of(tree((0, 100, -1, 1)), ["home_words"]), promote=True)
    registry.publish(model_of(tree((0, 100, 1, -1)), ["home_words"]), promote=True)
    encoder = PackedEncoder(["home_words"], texts=list(TEXTS))
    registry.save_layout(encoder.layout)
    whole_second = NOW // 1000 * 1000
    records = [
        *(record("a.test", words, NOW + at) for words, at in [(5, -1), (4000, 0), (7, 1)]),
        *(record("unkeyed.test", 4000, key=b"x"), record("neighbour.test", 1, key=b"a.test")),
        record("seconds.test", 4000, whole_second // 1000),
        Record(*encoder.encode("packed.test", [4000], None, TEXTS), NOW),
    ]
    clients.produce(
        broker.bootstrap, name := clients.create_topic(broker.bootstrap, partitions=3), records
    )
    times = dict.fromkeys(["a.test", "unkeyed.test", "packed.test"], NOW)
    times |= {"seconds.test": whole_second, "old.test": NOW - 31 * DAY}
    verdicts = [verdict(host, at=at, model=model.manifest.version) for host, at in times.items()]
    topic = VerdictTopic(broker.bootstrap, verdicts)
    return [*topic.options, "--input-topic", name, "--registry", folder]


def test_text_gives_the_decision_reasons_and_pages_with_no_control_characters(cli, options):
    status, out, err = cli("why", "https://A.test/buy", *options)
    assert (status, err) == (0, "")
    assert out.startswith("a.test is blocked.\n")
    for part in "labelled it spam", "The block ends on", "Cheap [2J pills", "- http://a.test/buy":
        assert part in out
    assert "- The number of words on the home page (4,000) points towards spam." in out


@pytest.mark.parametrize("host", ["a.test", "unkeyed.test", "packed.test", "seconds.test"])
def test_record_behind_the_verdict_is_found_in_any_form(cli, options, host):
    found = json.loads(cli("why", host, "--json", *options).out)
    assert [(each["feature"], each["value"]) for each in found["reasons"]] == [("home_words", 4000)]
    assert (found["blocked"], found["addresses"]) == (True, TEXTS["addresses"].split())


def test_expired_block_without_a_record_is_still_explained(cli, options):
    status, out, err = cli("why", "old.test", *options)
    assert (status, "is not blocked" in out, "The block ended on" in out) == (0, True, True)
    assert "record was not found" in err


def test_rule_is_named_and_the_model_is_not_blamed(cli, options, tmp_path):
    (rules := tmp_path / "overrides").write_text("*.a.test deny\n")
    for host in "a.test", "new.a.test":
        out = cli("why", host, *options, "--overrides", rules).out
        assert f"{host} is blocked.\n\nThe operator has denied it, by the rule for *.a.test" in out
        assert "model" not in out
        assert "The block ends" not in out


def label_of(cli, topic, host, *options):
    return json.loads(cli("why", host, "--json", *topic.options, *options).out)["label"]


def test_backward_search_finds_the_latest_however_far_back(cli, broker, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_WINDOW_OFFSETS", 4)
    early = [verdict("far.test"), verdict("buried.test", "normal", NOW - 1), verdict("gone.test")]
    late = [verdict("buried.test", at=NOW - 2), tombstone("gone.test", NOW + 1)]
    topic = VerdictTopic(broker.bootstrap, [*early, *others(200), *late])
    hosts = "far.test", "buried.test", "gone.test", "other.test"
    assert [label_of(cli, topic, host) for host in hosts] == ["spam", "normal", None, None]


def test_hosts_are_found_after_partitions_were_added(cli, broker):
    topic = VerdictTopic(broker.bootstrap, others(20, "spam"), partitions=1)
    admin = clients.admin(broker.bootstrap)
    admin.create_partitions([NewPartitions(topic.name, 5)])[topic.name].result(60)
    wait_for(lambda: len(admin.list_topics(timeout=60).topics[topic.name].partitions) == 5)
    assert {label_of(cli, topic, f"{number}.other.test") for number in range(3)} == {"spam"}


def test_store_of_a_lookup_saves_the_search_but_not_the_newest_verdicts(
    cli, broker, tmp_path, monkeypatch
):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test"), verdict("b.test")])
    with Lookup(topic.bootstrap, topic=topic.name, store=tmp_path):
        pass
    topic.add(verdict("b.test", "normal", NOW + 1))
    other_topic = VerdictTopic(broker.bootstrap)
    assert label_of(cli, other_topic, "a.test", "--store", tmp_path) is None
    monkeypatch.delattr(search, "_last_entries")
    labels = [label_of(cli, topic, host, "--store", tmp_path) for host in ("a.test", "b.test")]
    assert labels == ["spam", "normal"]


def test_text_that_names_no_host_is_refused(cli):
    status, _, err = cli("why", "not a host")
    assert (status, "is not a host name" in err) == (1, True)


def test_an_emptied_overrides_file_is_reported(cli, options, tmp_path):
    (tmp_path / "overrides").write_text("")
    assert (
        "holds no rules"
        in cli("why", "a.test", "--overrides", tmp_path / "overrides", *options).err
    )
