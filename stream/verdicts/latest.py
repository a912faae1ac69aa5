"""Each host's latest word on the verdict topic.

The later `observed_at` wins, be it a verdict's or a tombstone's, and on a tie the later write.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import msgspec
from aiokafka.partitioner import DefaultPartitioner

from spamicity.errors import SpamicityError
from spamicity.verdicts import Label
from stream.kafka.connection import KafkaSettings
from stream.kafka.reading import open_topic
from stream.kafka.wire.records import Record
from stream.verdicts.format import Entry, entries


class LatestLabel(msgspec.Struct, frozen=True, gc=False):
    """As little of an entry as will do, for holding millions."""

    observed_at: int
    partition: int
    label: Label | None
    """None after a tombstone."""

    def blocks(self, observed_since: int) -> bool:
        return self.label == "spam" and self.observed_at >= observed_since


class Latest:
    def __init__(self, partition_count: int) -> None:
        self.standings: dict[str, LatestLabel] = {}
        self._partitions = list(range(partition_count))

    def add(self, entry: Entry) -> bool:
        """Say if it is now its host's latest. Each partition's entries must come in order."""
        held = self.standings.get(entry.host)
        if held is not None and self._outranks(held, entry):
            return False
        label = entry.verdict.label if entry.verdict else None
        self.standings[entry.host] = LatestLabel(entry.observed_at, entry.partition, label)
        return True

    def home(self, host: str) -> int:
        """The partition that the host's verdicts go to now."""
        return int(DefaultPartitioner()(host.encode(), self._partitions, self._partitions))

    def _outranks(self, held: LatestLabel, entry: Entry) -> bool:
        if held.observed_at != entry.observed_at:
            return held.observed_at > entry.observed_at
        # Adding partitions moves a host, so of two partitions its home was written to later.
        return held.partition != entry.partition and held.partition == self.home(entry.host)


@dataclass
class Census:
    """Another topic must not pass for one without spam. Tombstones look alike in any."""

    verdicts: int = 0
    unreadable: int = 0

    def entries(self, run: Sequence[Record]) -> list[Entry]:
        found = list(entries(run))
        self.verdicts += sum(entry.verdict is not None for entry in found)
        self.unreadable += len(run) - len(found)
        return found

    def check(self, topic: str) -> None:
        if self.unreadable and not self.verdicts:
            raise SpamicityError(f"no record in {topic} is a verdict: check --output-topic")


async def read_latest(
    kafka: KafkaSettings, topic: str, only: Container[str] | None = None
) -> tuple[dict[str, LatestLabel], int]:
    """The standing of every host, or only of some, and the count of unreadable records."""
    census = Census()
    async with open_topic(kafka, topic) as reader:
        latest = Latest(len(reader.partitions))
        async for run in reader.read({}, await reader.ends()):
            for entry in census.entries(run):
                if only is None or entry.host in only:
                    latest.add(entry)
    census.check(topic)
    return latest.standings, census.unreadable
