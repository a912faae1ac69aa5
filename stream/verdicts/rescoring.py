"""Judge some hosts again from the input topic, each by its latest good record.

A record is good if it is a tombstone or the model can score it, and if it is not set aside.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from spamicity.records.packed import Layout
from spamicity.scorer import Scorer
from spamicity.verdicts import Reject, Tombstone, Verdict
from stream.kafka.connection import KafkaSettings
from stream.kafka.reading import open_topic
from stream.kafka.wire.records import Records
from stream.set_aside import Period, are_set_aside
from stream.timestamps import now_in_ms, observation_times

_RECORDS_A_BATCH = 4096


class Judged(msgspec.Struct, frozen=True, gc=False):
    """An input record's outcome, time and place."""

    outcome: Verdict | Tombstone
    recorded_at: int
    partition: int
    offset: int
    is_undated: bool = False
    """The record has no credible timestamp, so `recorded_at` is a guess."""

    def replaces(self, held: "Judged") -> bool:
        """Say if this record, which was read after `held`, is the later of the two."""
        if held.is_undated and held.partition == self.partition:
            return True
        return (self.recorded_at, self.partition) >= (held.recorded_at, held.partition)


@dataclass
class Findings:
    """What the input topic says of the hosts."""

    periods: Sequence[Period] = ()
    """The periods that were set aside or taken back."""
    latest: dict[str, Judged] = field(default_factory=dict)
    """Each host's latest good record, if it has one."""
    set_aside_at: dict[str, int] = field(default_factory=dict)
    """The time of each host's latest record that would be good, but is set aside."""

    def add(self, judged: Judged, is_set_aside: bool) -> None:
        host = judged.outcome.host
        if is_set_aside:
            self.set_aside_at[host] = max(judged.recorded_at, self.set_aside_at.get(host, 0))
        elif host not in self.latest or judged.replaces(self.latest[host]):
            self.latest[host] = judged


class Rescorer:
    """Reads the whole input topic for each question, and holds only the hosts of the answer."""

    def __init__(
        self, kafka: KafkaSettings, input_topic: str, scorer: Scorer, layouts: Mapping[str, Layout]
    ) -> None:
        self._kafka, self._topic = kafka, input_topic
        self._scorer, self._layouts = scorer, layouts
        self._plain_scorer = Scorer(scorer.model)  # Reasons for every record would cost too much.

    async def hosts_in(self, period: Period) -> set[str]:
        """Find the hosts that have a record in the period, and would get an outcome from it."""
        hosts: set[str] = set()
        async with open_topic(self._kafka, self._topic) as reader:
            async for records in reader.batches({}, await reader.ends()):
                times = observation_times(records, now_in_ms()).times
                within = records[np.flatnonzero(period.covers(times))]
                hosts.update(host for _, host in self._good_rows(within))
        return hosts

    async def find(
        self, hosts: Container[str], periods: Sequence[Period], read_at: Mapping[str, int]
    ) -> Findings:
        """Judge the hosts' records. `read_at` dates a host's records that have no timestamp."""
        findings = Findings(periods)
        async with open_topic(self._kafka, self._topic) as reader:
            async for records in reader.batches({}, await reader.ends()):
                rows = [row for row, host in self._good_rows(records) if host in hosts]
                if not rows:
                    continue
                judged = list(self._judge(records[np.array(rows)], read_at))
                times = np.array([each.recorded_at for each in judged], np.int64)
                for each, is_set_aside in zip(judged, are_set_aside(periods, times), strict=True):
                    findings.add(each, is_set_aside)
        return findings

    def _good_rows(self, records: Records) -> Iterator[tuple[int, str]]:
        for start in range(0, len(records), _RECORDS_A_BATCH):
            messages = records.messages[start : start + _RECORDS_A_BATCH]
            outcomes = self._plain_scorer.judge_messages(messages, self._layouts).outcomes
            for row, outcome in enumerate(outcomes, start):
                if not isinstance(outcome, Reject):
                    yield row, outcome.host

    def _judge(self, records: Records, read_at: Mapping[str, int]) -> Iterator[Judged]:
        dates = observation_times(records, now_in_ms())
        outcomes = self._scorer.judge_messages(records.messages, self._layouts).outcomes
        columns = outcomes, dates.times.tolist(), dates.undated.tolist(), records.places.tolist()
        for outcome, time, is_undated, (partition, offset, _) in zip(*columns, strict=True):
            if not isinstance(outcome, Reject):
                recorded_at = read_at.get(outcome.host, time) if is_undated else time
                yield Judged(outcome, recorded_at, partition, offset, is_undated)
