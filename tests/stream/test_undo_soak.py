"""Accidents and their cures, beside two replicas. The end must equal what the input alone gives."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from stream.verdicts.ordering import RESTORED_HEADER
from tests.kafka import clients
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import DAY, NOW, compacted, latest
from tests.models import voting_model
from tests.stream.compaction import FILLER, compact
from tests.stream.rig import SESSION_SECONDS, Rig
from tests.stream.service import Topics, wait_for

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("SPAMICITY_SOAK_ROUNDS", 3))
HOSTS = [f"h{n}.site{n % 20}.example" for n in range(10_000)]
RECORDS_A_FEED = 3000
TICK_MS = 100

KILLED_AFTER_A_WRITE = """
import os, signal, sys
from spamicity_cli.main import run
from stream.kafka.writing import TopicWriter
from stream.verdicts import corrections

write = TopicWriter.write_placed

async def write_and_die(writer, records):
    await write(writer, records)
    if not writer.topic.endswith(".set-aside"):
        os.kill(os.getpid(), signal.SIGKILL)

corrections._RECORDS_A_WRITE, TopicWriter.write_placed = 50, write_and_die
run(sys.argv[1:])
"""


class Soak:
    def __init__(self, rig, cli, rules):
        self.rig, self.cli, self.rules, self.rng = rig, cli, rules, random.Random(2027)
        self.start = self.clock = NOW - 20 * DAY
        self.set_aside, self.sites, self.followed, self.faults = [], {}, [], Counter()
        self.read_to = {}
        rules.write_text("never.example allow\n")
        self.replicas = [self.replica(), self.replica()]
        self.replicas[0].joined()
        self.send(self.records(HOSTS))

    def replica(self):
        return self.rig.replica(options=["--overrides", self.rules])

    def records(self, hosts=None, votes=(0, 1, 3, 4)):
        """New records, among them a few tombstones and broken ones."""
        records = []
        for host in hosts or self.rng.choices(HOSTS, k=RECORDS_A_FEED):
            count = self.rng.choice(votes)
            features = {name: int(n < count) for n, name in enumerate("abcd")}
            value = orjson.dumps({"host": host, "features": features})
            [value] = self.rng.choices([value, None, b"{broken"], [96, 2, 2])
            self.clock += TICK_MS
            records.append(Record(host.encode(), value, [], self.clock))
        return records

    def send(self, records):
        """Send records a few at a time, to be scored while something else happens."""
        for start in range(0, len(records), 500):
            clients.produce(self.rig.bootstrap, self.rig.topics.input, records[start : start + 500])

    def beside(self, records, action):
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self.send, records)
            action()
            sending.result()

    def catch_up(self):
        ends = clients.end_offsets(self.rig.bootstrap, self.rig.topics.input)
        self.rig.ledger.wait_for_commit_of(sum(ends.values()))

    def disturb_a_replica(self):
        fault, number = self.rng.choice(["kill", "stop", "freeze"]), self.rng.randrange(2)
        self.faults[fault] += 1
        time.sleep(self.rng.uniform(0, 0.3))
        getattr(self.replicas[number], fault)()
        if fault == "freeze":
            time.sleep(SESSION_SECONDS + 1)
            self.replicas[number].resume()
        else:
            self.replicas[number] = self.replica()

    def undo(self, *arguments):
        """Run the command twice under load. The first run is killed after its first write."""
        rig = self.rig
        arguments = [*map(str, arguments), "--bootstrap", rig.bootstrap, *rig.topics.options()]
        arguments += ["--registry", rig.registry.location]
        killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_A_WRITE, *arguments])
        assert killed.returncode == -signal.SIGKILL

        def finish():
            status, out, err = self.cli(*arguments)
            assert status == 0, err
            assert out, "the accident must have left something to undo"

        self.beside(self.records(), finish)

    def wait_for_model(self):
        version = self.rig.registry.pointer().current
        for replica in self.replicas:
            wait_for(lambda r=replica: r.metric("model_info", version=version, role="current"))

    def bad_model(self):
        cut = self.rng.choice([-1, 2])  # It blocks every host, or none.
        bad = self.rig.registry.publish(voting_model(cut, seed=self.clock), promote=True)
        self.wait_for_model()
        self.beside(self.records(), self.disturb_a_replica)
        self.catch_up()
        self.rig.registry.rollback()
        self.wait_for_model()
        self.undo("retract", bad.manifest.version)

    def bad_feed(self):
        records = self.records(votes=self.rng.choice([(0,), (4,)]))
        self.set_aside.append(range(records[0].timestamp, records[-1].timestamp + 1))
        self.beside(records, self.disturb_a_replica)
        period = "--since", records[0].timestamp, "--until", records[-1].timestamp
        self.undo("retract", *period, "--overrides", self.rules)

    def late_records(self):
        """Send records from any earlier time but that of a bad feed."""
        times = range(self.start + TICK_MS // 2, self.clock, TICK_MS)
        times = [at for at in times if not any(at in period for period in self.set_aside)]
        times = iter(self.rng.sample(times, RECORDS_A_FEED))
        late = [record._replace(timestamp=next(times)) for record in self.records()]
        self.beside(late, self.disturb_a_replica)

    def changed_overrides(self):
        sites = self.rng.sample(range(20), 3)
        self.sites = {f"site{n}.example": self.rng.choice(["allow", "deny"]) for n in sites}
        self.rules.write_text("".join(f"*.{site} {rule}\n" for site, rule in self.sites.items()))
        time.sleep(2)
        self.beside(self.records(), self.disturb_a_replica)
        self.catch_up()
        self.undo("unblock", "--overrides", self.rules)

    def compaction(self, expected):
        """Wait as the compaction lag would, but only until the replicas have settled the topic."""
        self.catch_up()
        wait_for(lambda: time.sleep(1) or self.is_settled(expected), 120, "settled topic")
        compact(self.rig.bootstrap, self.rig.topics.output)

    def is_settled(self, expected):
        records = clients.read_topic(self.rig.bootstrap, self.rig.topics.output)
        self.followed += [r for r in records if r.offset >= self.read_to.get(r.partition, 0)]
        self.read_to = {record.partition: record.offset + 1 for record in records}
        verdicts = verdicts_in(records)
        spam = sorted(host for host, each in verdicts.items() if each["label"] == "spam")
        return spam == expected and verdicts == verdicts_in(compacted(records))

    def spam_by_the_input(self):
        values = {}
        records = clients.read_topic(self.rig.bootstrap, self.rig.topics.input)
        for record in sorted(records, key=lambda record: record.timestamp):
            is_set_aside = any(record.timestamp in period for period in self.set_aside)
            if record.value != b"{broken" and not is_set_aside:
                values[record.key.decode()] = record.value
        spam = []
        for host, value in sorted(values.items()):
            rule = self.sites.get(host.partition(".")[2])
            if (
                value
                and rule != "allow"
                and (rule or all(orjson.loads(value)["features"].values()))
            ):
                spam.append(host)
        return spam, len(records)


def verdicts_in(records):
    return {host: each for host, each in latest(records).items() if each and host != FILLER}


def test_after_every_accident_and_its_cure_the_blocklist_is_what_the_input_gives(
    broker, cli, tmp_path
):
    with Rig(broker.bootstrap, tmp_path / "models", Topics.unique()) as rig:
        soak = Soak(rig, cli, tmp_path / "overrides.txt")
        accidents = [soak.bad_model, soak.bad_feed, soak.late_records, soak.changed_overrides]
        for _ in range(ROUNDS):
            for accident in soak.rng.sample(accidents, len(accidents)):
                accident()
            expected, records = soak.spam_by_the_input()
            soak.compaction(expected)
            options = ["--bootstrap", broker.bootstrap, "--output-topic", rig.topics.output]
            assert cli("blocklist", *options).out.split() == expected
            after_compaction = clients.read_topic(broker.bootstrap, rig.topics.output)
            assert verdicts_in(after_compaction) == verdicts_in(soak.followed)
        restored = sum(RESTORED_HEADER in dict(record.headers) for record in soak.followed)
        assert restored
        print(
            f"{records:,} records, {len(expected):,} blocked, {restored:,} restored; {soak.faults}"
        )
