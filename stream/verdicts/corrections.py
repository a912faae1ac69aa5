"""Undo blocks by writing to the verdict topic, since a blocked host sends no new record.

A correction must win twice. Readers go by `observed_at`, so it is dated one millisecond after the
verdict that it corrects: not now, which would outrank newer records still waiting to be scored.
Compaction goes by offset, so it is written last in every partition that holds the host. If the
service publishes a newer verdict meanwhile, that verdict is copied after the correction.
"""

import time
import uuid
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from spamicity.errors import SpamicityError
from spamicity.overrides import Overrides
from spamicity.verdicts import Verdict
from stream.kafka.connection import KafkaSettings
from stream.kafka.delivery import Outgoing
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.wire.fetching import Offsets
from stream.kafka.writing import Placed, open_writer
from stream.verdicts.format import Entry, entries, tombstone
from stream.verdicts.latest import Census, Latest

CORRECTION_HEADER = "spamicity.correction"
"""Names the run that wrote a record."""

_RECORDS_A_WRITE = 10_000
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Rule:
    is_wrong: Callable[[str, Verdict], bool]
    """Given the canonical host and a verdict on it."""
    corrected: Callable[[Verdict], Verdict | None]
    """None is a tombstone."""

    def faults(self, entry: Entry) -> bool:
        return entry.verdict is not None and self.is_wrong(entry.host, entry.verdict)


@dataclass(frozen=True)
class Outcome:
    hosts: list[str]
    """Those whose latest verdict was wrong, in order."""
    models: set[str]
    """Every version that the topic names."""


def unblocking(overrides: Overrides) -> Rule:
    """Allowed hosts get the verdict that the service would now give them."""
    return Rule(
        lambda host, verdict: verdict.label != "normal" and overrides.match(host) == "allow",
        lambda verdict: replace(verdict, label="normal", override="allow", reasons=None),
    )


def retracting(versions: Container[str]) -> Rule:
    """A denied host stays blocked, as that was the operator's word and not the model's."""
    return Rule(
        lambda _, verdict: (
            verdict.model in versions and verdict.label == "spam" and verdict.override is None
        ),
        lambda _: None,
    )


async def correct(kafka: KafkaSettings, topic: str, rule: Rule, dry_run: bool = False) -> Outcome:
    """Safe to run again, and beside the service."""
    async with open_topic(kafka, topic) as reader:
        suspects, models = await _survey(reader, rule)
        ledger = _Ledger(rule, suspects, Latest(len(reader.partitions)))
        if suspects:
            await ledger.catch_up(reader)
        hosts = sorted(host for host, entry in ledger.newest.items() if rule.faults(entry))
        if suspects and not dry_run:
            await _settle(reader, ledger)
    return Outcome(hosts, models)


async def _survey(reader: TopicReader, rule: Rule) -> tuple[set[str], set[str]]:
    """The hosts with any wrong verdict, so that only they need be held in memory."""
    suspects, models = set(), set()
    census = Census()
    async for run in reader.read({}, await reader.ends()):
        for entry in census.entries(run):
            if entry.verdict is not None:
                models.add(entry.verdict.model)
            if rule.faults(entry):
                suspects.add(entry.host)
    census.check(reader.topic)
    return suspects, models


@dataclass
class _Ledger:
    """What the topic says of the suspects, and what it should say."""

    rule: Rule
    suspects: set[str]
    latest: Latest
    run_id: bytes = field(default_factory=lambda: uuid.uuid4().hex.encode())
    read_to: Offsets = field(default_factory=dict)
    newest: dict[str, Entry] = field(default_factory=dict)
    """By `observed_at`, leaving out what this run wrote."""
    survivors: dict[str, dict[int, Entry]] = field(default_factory=dict)
    """By host and partition, the last entry: the one that compaction keeps."""
    written_at: dict[str, int] = field(default_factory=dict)
    """The `observed_at` of what this run wrote."""

    async def catch_up(self, reader: TopicReader) -> None:
        ends = await reader.ends()
        async for run in reader.read(self.read_to, ends):
            for entry in entries(run, only=self.suspects):
                self._add(entry)
        self.read_to = ends

    def unsettled(self) -> list[str]:
        return [host for host in self.newest if self._stale_partitions(host)]

    def writes(self, host: str) -> Iterator[Placed]:
        if not (partitions := self._stale_partitions(host)):
            return
        observed_at, verdict = self._wanted(host)
        self.written_at[host] = observed_at
        message = self._message(host, observed_at, verdict)
        for partition in partitions:
            yield Placed(partition, time.time_ns() // 1_000_000, message)

    def _add(self, entry: Entry) -> None:
        self.survivors.setdefault(entry.host, {})[entry.partition] = entry
        is_ours = (CORRECTION_HEADER, self.run_id) in entry.headers
        if not is_ours and self.latest.add(entry):
            self.newest[entry.host] = entry

    def _wanted(self, host: str) -> tuple[int, Verdict | None]:
        entry = self.newest[host]
        observed_at, verdict = entry.observed_at, entry.verdict
        if verdict is not None and self.rule.faults(entry):
            observed_at, verdict = observed_at + 1, self.rule.corrected(verdict)
        # The same record scored again is a millisecond older than its correction, and must win.
        observed_at = max(observed_at, self.written_at.get(host, observed_at))
        return observed_at, verdict and replace(verdict, observed_at=observed_at)

    def _stale_partitions(self, host: str) -> list[int]:
        survivors = self.survivors[host]
        at_stake = [self.newest[host], *survivors.values()]
        if host not in self.written_at and not any(map(self.rule.faults, at_stake)):
            return []
        wanted = self._wanted(host)
        right = {
            p for p, entry in survivors.items() if (entry.observed_at, entry.verdict) == wanted
        }
        return sorted({*survivors, self.latest.home(host)} - right)

    def _message(self, host: str, observed_at: int, verdict: Verdict | None) -> Outgoing:
        key, _, dated = tombstone(host, observed_at)
        value, headers = (msgspec.json.encode(verdict), []) if verdict else (None, dated)
        return key, value, [*headers, (CORRECTION_HEADER, self.run_id)]


async def _settle(reader: TopicReader, ledger: _Ledger) -> None:
    """Write, and read back, until what readers choose is also what compaction keeps."""
    async with open_writer(reader.kafka, reader.topic) as writer:
        for _ in range(_MOST_ROUNDS):
            await ledger.catch_up(reader)
            if not (hosts := ledger.unsettled()):
                return
            for start in range(0, len(hosts), _RECORDS_A_WRITE):
                share = hosts[start : start + _RECORDS_A_WRITE]
                await writer.write_placed([p for host in share for p in ledger.writes(host)])
                await ledger.catch_up(reader)
    raise SpamicityError(
        f"new verdicts on {hosts[0]} keep undoing its correction: "
        "roll back, or give the service the overrides file, and then run this again"
    )
