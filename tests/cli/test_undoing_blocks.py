import json
from datetime import UTC, datetime

import pytest

from spamicity import PackedEncoder, Registry
from spamicity.records.json_record import encode_record
from stream.kafka.writing import TopicWriter
from tests.kafka import clients
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import (
    DAY,
    NOW,
    VerdictTopic,
    compacted,
    latest,
    observed_at,
    tombstone,
    verdict,
)
from tests.models import voting_model
from tests.stream.compaction import compact, configure

HOUR = 3_600_000
BEFORE, DURING, AFTER = NOW - 3 * HOUR, NOW - 2 * HOUR, NOW - HOUR
BAD_FEED = ["--since", DURING - 10, "--until", DURING + 10]
SPAM, NORMAL = 4, 0


def record(host, votes, at=NOW):
    value = encode_record(host, "abcd", [1] * votes + [0] * (4 - votes))
    return Record(host.encode(), value, [], at)


class Pipeline:
    """A registry and two topics, filled by hand as a service would have left them."""

    def __init__(self, cli, bootstrap, folder):
        self.cli, self.bootstrap, self.rules = cli, bootstrap, folder / "overrides"
        self.registry = Registry(folder / "models")
        self.good = self.registry.publish(voting_model()).manifest.version
        self.input = clients.create_topic(bootstrap, partitions=2)
        self.verdicts = VerdictTopic(bootstrap)

    def given(self, records=(), verdicts=()):
        clients.produce(self.bootstrap, self.input, records)
        self.verdicts.add(*verdicts)

    def run(self, *arguments, registry=True):
        options = [*self.verdicts.options, "--input-topic", self.input]
        options += ["--registry", self.registry.location] if registry else []
        return self.cli(*arguments, *options)

    def unblock(self, rules, *options, registry=True):
        self.rules.write_text(rules)
        return self.run("unblock", "--overrides", self.rules, *options, registry=registry)

    def labels(self):
        """Each host's label, which must be the same once Kafka has compacted the topic."""
        records = self.verdicts.records()
        now, later = (
            {host: each["label"] for host, each in latest(kept).items() if each}
            for kept in (records, compacted(records))
        )
        assert now == later
        return now

    def blocked(self, *options):
        return self.cli("blocklist", *self.verdicts.options, *options).out.split()


@pytest.fixture
def pipeline(cli, broker, tmp_path):
    return Pipeline(cli, broker.bootstrap, tmp_path)


def test_retract_frees_the_innocent_and_blocks_again_what_the_bad_model_freed(pipeline):
    encoder = PackedEncoder("dcba")
    pipeline.registry.save_layout(encoder.layout)
    pipeline.given(
        [
            record("innocent.test", NORMAL),
            record("freed.test", SPAM),
            record("still.test", SPAM),
            Record(*encoder.encode("packed.test", [1, 1, 1, 1]), NOW),
            record("late.test", SPAM),
            record("late.test", NORMAL, at=BEFORE),
            record("broken.test", SPAM, at=BEFORE),
            Record(b"broken.test", b'{"host": "broken.test", "features": {}}', [], NOW),
            record("deleted.test", SPAM, at=BEFORE),
            Record(b"deleted.test", None, [], NOW),
            record("other.test", NORMAL),
        ],
        [
            *(verdict(f"{name}.test", model="bad") for name in ("innocent", "still", "expired")),
            *(verdict(f"{name}.test", "normal", model="bad") for name in ("freed", "packed")),
            *(verdict(f"{name}.test", "normal", model="bad") for name in ("late", "broken")),
            verdict("deleted.test", model="bad", at=BEFORE),
            verdict("other.test", model="another"),
        ],
    )
    changed = ["broken", "deleted", "expired", "freed", "innocent", "late", "packed"]
    listing = "".join(f"{name}.test\n" for name in changed)
    assert pipeline.run("retract", "bad", "--dry-run")[:2] == (0, listing)
    assert len(pipeline.verdicts.records()) == 9

    status, out, err = pipeline.run("retract", "bad")
    assert (status, out) == (0, listing)
    assert "3 no longer spam, 4 now spam" in err
    assert "no good record left: 1" in err
    spam = [f"{name}.test" for name in ("broken", "freed", "late", "other", "packed", "still")]
    assert pipeline.labels() == dict.fromkeys(spam, "spam") | {"innocent.test": "normal"}
    assert pipeline.blocked() == spam
    assert latest(pipeline.verdicts.records())["still.test"]["model"] == pipeline.good

    count = len(pipeline.verdicts.records())
    assert pipeline.run("retract", "bad")[:2] == (0, "")
    assert len(pipeline.verdicts.records()) == count


def test_retract_keeps_an_operators_rules_with_or_without_the_file(pipeline):
    pipeline.given(
        [record("allowed.test", SPAM), record("denied.test", NORMAL), record("new.test", SPAM)],
        [
            verdict("allowed.test", "normal", model="bad", override="allow"),
            verdict("denied.test", model="bad", override="deny"),
            verdict("expired.test", model="bad", override="deny"),
            verdict("new.test", "normal", model="worse"),
        ],
    )
    assert pipeline.run("retract", "bad")[:2] == (0, "")
    pipeline.rules.write_text("new.test allow\n")
    assert pipeline.run("retract", "worse", "--overrides", pipeline.rules)[:2] == (0, "")
    assert pipeline.blocked() == ["denied.test", "expired.test"]


def test_a_bad_feed_is_set_aside_and_each_host_falls_back_to_its_record_before(pipeline):
    pipeline.given(
        [
            *(record("innocent.test", *each) for each in [(NORMAL, BEFORE), (SPAM, DURING)]),
            *(record("spam.test", *each) for each in [(SPAM, BEFORE), (NORMAL, DURING)]),
            *(record("later.test", *each) for each in [(NORMAL, DURING), (SPAM, AFTER)]),
            *(record("waiting.test", *each) for each in [(NORMAL, BEFORE), (SPAM, DURING)]),
            record("new.test", SPAM, DURING),
            record("deleted.test", SPAM, BEFORE),
            Record(b"deleted.test", None, [], DURING),
        ],
        [
            *(verdict(host, at=DURING) for host in ("innocent.test", "new.test")),
            verdict("spam.test", "normal", at=DURING),
            verdict("later.test", at=AFTER),
            verdict("waiting.test", "normal", at=BEFORE),
            tombstone("deleted.test", at=DURING),
            verdict("untouched.test", at=BEFORE),
        ],
    )
    assert pipeline.run("retract", *BAD_FEED).status == 0
    pipeline.given(verdicts=[verdict("waiting.test", at=DURING)])  # The service catches up.
    assert pipeline.blocked() == ["deleted.test", "later.test", "spam.test", "untouched.test"]
    assert pipeline.blocked("--max-age", "150m") == ["later.test"], "blocks expire by their record"

    # They stay set aside in a later undo, until they are taken back.
    pipeline.registry.publish(voting_model(seed=1), promote=True)
    assert pipeline.run("retract", pipeline.good)[:2] == (0, "")
    assert pipeline.run("retract", *BAD_FEED, "--restore").status == 0
    spam = ["innocent.test", "later.test", "new.test", "untouched.test", "waiting.test"]
    assert [host for host, label in sorted(pipeline.labels().items()) if label == "spam"] == spam


def test_a_host_that_may_be_allowed_is_blocked_again_only_once_the_rules_are_known(pipeline):
    hosts = ["allowed.test", "spam.test"]
    pipeline.given(
        [record(host, SPAM, BEFORE) for host in hosts]
        + [Record(host.encode(), None, [], DURING) for host in hosts],
        [verdict("other.test", "normal", override="allow")]
        + [tombstone(host, DURING) for host in hosts],
    )
    assert "2 spam hosts were not blocked" in pipeline.run("retract", *BAD_FEED).err
    assert pipeline.blocked() == []
    pipeline.rules.write_text("allowed.test allow\n")
    pipeline.run("retract", *BAD_FEED, "--overrides", pipeline.rules)
    assert pipeline.blocked() == ["spam.test"]


def test_times_may_be_dates_or_unix_times_and_a_dry_run_sets_nothing_aside(pipeline):
    pipeline.given([record("a.test", SPAM, DURING)], [verdict("a.test", at=DURING)])
    utc = datetime.fromtimestamp(DURING // 1000, UTC)
    for since in (
        f"{utc:%Y-%m-%d %H:%M}",
        utc.isoformat(),
        f"{utc:%F}T00:00+09:00",
        DURING // 1000,
    ):
        assert pipeline.run("retract", "--since", since, "--dry-run").out == "a.test\n"
    assert pipeline.run("retract", "m1")[:2] == (0, "")


def test_records_dated_in_seconds_or_in_the_future_are_judged_as_the_service_did(pipeline):
    configure(pipeline.bootstrap, pipeline.input, {"message.timestamp.after.max.ms": 2**62})
    pipeline.given(
        [
            record("seconds.test", NORMAL, at=BEFORE),
            record("seconds.test", SPAM, at=AFTER // 1000),
            record("future.test", NORMAL, at=NOW + 400 * DAY),
            record("future.test", SPAM, at=AFTER),
        ],
        [verdict(host, "normal", AFTER, "bad") for host in ("seconds.test", "future.test")],
    )
    assert pipeline.run("retract", "bad").status == 0
    assert pipeline.blocked() == ["future.test", "seconds.test"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "name what to undo"),
        (["m1", "--restore"], "name what to undo"),
        (["m1", "--until", NOW], "give --since too"),
        (["--since", "", "--until", NOW], "give --since too"),
        (["2027"], "'m1'"),
        (["--since", "yesterday"], "is not a time"),
        (["--since", NOW, "--until", BEFORE], "is after"),
        (["current"], "rollback"),
    ],
)
def test_retract_refuses_what_cannot_be_meant(pipeline, arguments, advice):
    pipeline.given(verdicts=[verdict("a.test")])
    status, _, err = pipeline.run(
        "retract", *[pipeline.good if a == "current" else a for a in arguments]
    )
    assert (status, advice in err, len(pipeline.verdicts.records())) == (1, True, 1)


def test_retract_without_a_registry_or_an_input_topic_frees_nothing(pipeline):
    pipeline.given(verdicts=[verdict("a.test")])
    assert "--registry" in pipeline.run("retract", "m1", registry=False).err
    pipeline.input = "no-such-topic"
    assert "no topic no-such-topic" in pipeline.run("retract", "m1").err
    assert pipeline.blocked() == ["a.test"]


def test_unblock_applies_rules_once_and_needs_neither_model_nor_input(pipeline):
    reasons = [{"feature": "a", "value": 1, "contribution": 1}]
    pipeline.given(
        verdicts=[
            verdict("www.good.test", id="7", reasons=reasons),
            verdict("good.test:8080", "suspect"),
            verdict("fine.good.test", "normal"),
            verdict("bad.test"),
        ]
    )
    pipeline.input = "no-such-topic"
    for listing in ("good.test:8080\nwww.good.test\n", ""):
        assert pipeline.unblock("*.good.test allow\n", registry=False)[:2] == (0, listing)
        assert len(pipeline.verdicts.records()) == 7
    assert latest(pipeline.verdicts.records())["www.good.test"] == {
        "host": "www.good.test",
        "id": "7",
        "label": "normal",
        "spamicity": 0.9,
        "model": "m1",
        "observed_at": NOW + 1,
        "override": "allow",
    }
    assert pipeline.blocked() == ["bad.test"]


def test_deleting_a_rule_gives_its_hosts_back_to_the_model(pipeline):
    pipeline.given(
        [record(f"{n}.farm.test", SPAM if n == 2 else NORMAL) for n in range(5)]
        + [record("partner.test", SPAM)],
        [verdict(f"{n}.farm.test", override="deny") for n in range(6)]
        + [verdict("partner.test", "normal", override="allow")],
    )
    status, _, err = pipeline.unblock("", registry=False)
    assert (status, "7 hosts keep" in err, "no rules" in err) == (1, True, True)
    assert pipeline.unblock("").status == 0
    assert pipeline.blocked() == ["2.farm.test", "partner.test"]
    assert not any(
        each and "override" in each for each in latest(pipeline.verdicts.records()).values()
    )


def test_corrections_have_reasons_where_the_service_gives_them(pipeline):
    reasons = [{"feature": "a", "value": 1, "contribution": 1}]
    pipeline.given(
        [record("a.test", SPAM)],
        [verdict("a.test", "normal", model="bad"), verdict("b.test", reasons=reasons)],
    )
    pipeline.run("retract", "bad")
    assert len(latest(pipeline.verdicts.records())["a.test"]["reasons"]) == 4


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_verdict_published_during_a_retraction_is_not_left_buried(
    pipeline, monkeypatch, is_killed
):
    pipeline.given([record("a.test", NORMAL, BEFORE)], [verdict("a.test", "spam", BEFORE, "bad")])
    write = TopicWriter.write_placed

    async def write_after_the_service(writer, records):
        monkeypatch.undo()
        pipeline.given([record("a.test", 3)], [verdict("a.test", "suspect", model="good")])
        await write(writer, records)
        if is_killed:
            raise KeyboardInterrupt

    monkeypatch.setattr(TopicWriter, "write_placed", write_after_the_service)
    assert (pipeline.run("retract", "bad").status != 0) == is_killed
    if is_killed:
        assert observed_at(pipeline.verdicts.records()[-1]) == BEFORE + 1
        assert pipeline.run("retract", "bad").status == 0
    assert pipeline.labels() == {"a.test": "suspect"}


def test_retracted_verdicts_do_not_return_once_kafka_has_compacted(pipeline):
    # These were left behind when partitions were added.
    moved = [verdict("moved.test", model="bad", at=NOW - n, partition=n) for n in range(3)]
    late = [verdict("late.test", "normal"), verdict("late.test", model="bad", at=NOW - 1)]
    pipeline.given(verdicts=[*moved, *late])
    assert pipeline.run("retract", "bad")[:2] == (0, "moved.test\n")
    assert pipeline.labels() == {"late.test": "normal"}
    compact(pipeline.bootstrap, pipeline.verdicts.name)
    assert {json.loads(r.value)["model"] for r in pipeline.verdicts.records() if r.value} == {"m1"}
    assert pipeline.blocked() == []
