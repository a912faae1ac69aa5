import json
import re
import stat

import pytest
from confluent_kafka import Producer

from tests.kafka.clients import Record, unique
from tests.kafka.verdict_topic import DAY, NOW, VerdictTopic, tombstone, verdict


@pytest.fixture(scope="module")
def topic(broker):
    records = [
        verdict("spam.example"),
        verdict("spam.example:8080"),
        verdict("suspect.example", "suspect"),
        verdict("a.shared.example", "normal"),
        verdict("b.shared.example"),
        verdict("old.example", at=NOW - 31 * DAY),
        *(verdict("cleared.example", at=NOW - 1), verdict("cleared.example", "normal")),
        *(verdict("late.example", "normal"), verdict("late.example", at=NOW - 1)),
        *(verdict("gone.example", at=NOW - 1), tombstone("gone.example")),
        *(verdict("back.example"), tombstone("back.example", at=NOW - 1)),
        verdict("moved.example", "normal", partition=0),
        verdict("moved.example", at=NOW - 1, partition=2),
    ]
    return VerdictTopic(broker.bootstrap, records)


NAMES = ["b.shared.example", "back.example", "spam.example"]


def test_list_holds_the_hosts_whose_latest_verdict_is_recent_spam(cli, topic):
    status, out, _ = cli("blocklist", *topic.options)
    assert (status, out.splitlines()) == (0, [*NAMES, "spam.example:8080"])


def test_longer_max_age_keeps_an_old_block(cli, topic):
    assert "old.example" in cli("blocklist", *topic.options, "--max-age", "5w").out.split()


def test_nutch_rules_name_exact_hosts_and_leave_out_ports(cli, topic):
    _, out, err = cli("blocklist", *topic.options, "--format", "nutch")
    assert out == "".join(f"Host {name}\n  DenyPath .*\n" for name in NAMES)
    assert "cannot name a port: 1" in err


def test_stormcrawler_rules_are_json_with_a_host_scope_each(cli, topic):
    rules = json.loads(cli("blocklist", *topic.options, "--format", "stormcrawler").out)
    assert rules == {
        "rules": [{"scope": f"host:{name}", "patterns": ["DenyPath .*"]} for name in NAMES]
    }


def test_overrides_win_over_verdicts_and_do_not_expire(cli, topic, tmp_path):
    rules = ["*.spam.example allow", "*.shared.example deny", "old.example deny", "new.test deny"]
    (tmp_path / "overrides").write_text("\n".join(rules))
    assert cli("blocklist", *topic.options, "--overrides", tmp_path / "overrides").out.split() == [
        "a.shared.example",
        "b.shared.example",
        "back.example",
        "new.test",
        "old.example",
    ]


def test_output_is_replaced_whole_and_keeps_its_mode_and_link(cli, topic, tmp_path):
    target, link = tmp_path / "rules.txt", tmp_path / "link"
    target.write_text("cleared.example\n")
    target.chmod(0o640)
    link.symlink_to(target)
    with target.open() as opened_before:
        assert cli("blocklist", *topic.options, "--output", link)[:2] == (0, "")
        assert opened_before.read() == "cleared.example\n"
    assert target.read_text().split()[:3] == NAMES
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert sorted(tmp_path.iterdir()) == [tmp_path / ".rules.txt.history", link, target]


@pytest.mark.parametrize("format", ["hosts", "nutch", "stormcrawler"])
def test_sudden_growth_is_refused_until_forced(cli, broker, tmp_path, format):
    topic, output = VerdictTopic(broker.bootstrap), tmp_path / "rules"
    command = ["blocklist", *topic.options, "--format", format, "--output", output]
    for count in (300, 400):
        topic.add(*(verdict(f"{n}.example") for n in range(count)))
        assert cli(*command).status == 0
    before = output.read_text()
    topic.add(*(verdict(f"{n}.example") for n in range(451)))

    status, _, err = cli(*command)
    assert (status, output.read_text()) == (1, before)
    assert "from 300 to 451 hosts" in err
    topic.add(verdict("7.example", "normal", at=NOW + 1), verdict("more.example"))
    assert cli(*command).status == 1
    assert set(re.findall(r"\d+(?=\.example)", output.read_text())) == set(map(str, range(400))) - {
        "7"
    }
    assert cli(*command, "--force").status == 0
    assert output.read_text().count(".example") == 451


def test_lost_topic_is_refused_and_the_list_recovers_by_itself(cli, broker, tmp_path):
    verdicts, output = [verdict(f"{n}.example") for n in range(100)], tmp_path / "rules"
    cli("blocklist", *VerdictTopic(broker.bootstrap, verdicts).options, "--output", output)
    before, new_topic = output.read_text(), VerdictTopic(broker.bootstrap)
    status, _, err = cli("blocklist", *new_topic.options, "--output", output)
    assert (status, len(before.split()), output.read_text()) == (1, 100, before)
    assert "100 blocked hosts vanished" in err
    new_topic.add(*verdicts)
    assert cli("blocklist", *new_topic.options, "--output", output).status == 0


def test_spam_verdicts_dated_in_another_unit_are_reported(cli, broker):
    times = {"seconds.test": NOW // 1000, "micro.test": NOW * 1000, "old.test": NOW - 900 * DAY}
    topic = VerdictTopic(broker.bootstrap, [verdict(host, at=at) for host, at in times.items()])
    assert "not dated in milliseconds: 2." in cli("blocklist", *topic.options).err


def test_the_overrides_file_is_never_the_output(cli, tmp_path):
    (path := tmp_path / "rules").write_text("a.example allow\n")
    status, _, err = cli("blocklist", "--overrides", path, "--output", tmp_path / "." / "rules")
    assert (status, "would overwrite" in err) == (1, True)


def test_keys_and_values_that_are_not_verdicts_never_become_rules(cli, broker):
    spam = verdict("good.example")
    junk = [
        spam._replace(key=b"x.example\nDomain .\n  DenyPath .*"),
        spam._replace(key=None),
        spam._replace(key=b"\xff"),
        Record(b"good.example", b"{"),
    ]
    topic = VerdictTopic(broker.bootstrap, [spam, *junk])
    _, out, err = cli("blocklist", *topic.options)
    assert out == "good.example\n"
    assert "not verdicts: 4" in err


def test_aborted_verdicts_are_ignored_and_markers_do_not_hide_the_end(cli, broker):
    topic = VerdictTopic(broker.bootstrap, partitions=1)
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": unique("t")})
    producer.init_transactions(60)
    for host, finish in ("kept", producer.commit_transaction), ("no", producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(topic.name, key=host, value=verdict(host).value)
        producer.flush(60)
        finish(60)
    assert cli("blocklist", *topic.options)[:2] == (0, "kept\n")


def test_wrong_or_missing_topic_leaves_the_file_alone(cli, broker, tmp_path):
    output = tmp_path / "rules"
    output.write_text("before.example\n")
    wrong = VerdictTopic(broker.bootstrap, [Record(b"a.example", b'{"host": "a.example"}')])
    wrong.add(tombstone("b.example"))
    for name, cause in (wrong.name, "is a verdict"), (unique("absent"), "has no topic"):
        options = ["--bootstrap", broker.bootstrap, "--output-topic", name, "--output", output]
        status, _, err = cli("blocklist", *options)
        assert (status, output.read_text()) == (1, "before.example\n")
        assert cause in err


def test_empty_topic_gives_an_empty_list_that_still_parses(cli, broker):
    options = VerdictTopic(broker.bootstrap).options
    assert json.loads(cli("blocklist", *options, "--format", "stormcrawler").out) == {"rules": []}


@pytest.mark.parametrize("age", ["30", "0d", "soon", "1y", "6M"])
def test_unclear_max_age_is_refused(cli, age):
    status, _, err = cli("blocklist", "--max-age", age)
    assert status == 1
    assert "is not an age" in err
