"""Find each host's latest verdict or tombstone on the verdict topic.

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
    """The parts of an entry that decide a block. It is small enough to hold millions."""

    observed_at: int
    partition: int
    label: Label | None
    """None after a tombstone."""
    recorded_at: int

    def blocks(self, observed_since: int) -> bool:
        return self.label == "spam" and self.recorded_at >= observed_since


class Latest:
    """Holds the latest label of each host whose entries it is given."""

    def __init__(self, partition_count: int) -> None:
        self.standings: dict[str, LatestLabel] = {}
        self._partitions = list(range(partition_count))

    def add(self, entry: Entry) -> bool:
        """Return whether the entry is now its host's latest. Add each partition's in order."""
        held = self.standings.get(entry.host)
        if held is not None and self._outranks(held, entry):
            return False
        label = entry.verdict.label if entry.verdict else None
        self.standings[entry.host] = LatestLabel(
            entry.observed_at, entry.partition, label, entry.recorded_at
        )
        return True

    def home(self, host: str) -> int:
        """Give the partition that the host's verdicts go to now."""
        return int(DefaultPartitioner()(host.encode(), self._partitions, self._partitions))

    def _outranks(self, held: LatestLabel, entry: Entry) -> bool:
        if held.observed_at != entry.observed_at:
            return held.observed_at > entry.observed_at
        # Adding partitions moves a host, so of two partitions its home was written to later.
        return held.partition != entry.partition and held.partition == self.home(entry.host)


@dataclass
class Census:
    """Counts what is read, so that a wrong topic cannot pass for one without spam."""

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
    """Read the latest label of every host, or of `only`, and count the unreadable records."""
    census = Census()
    async with open_topic(kafka, topic) as reader:
        latest = Latest(len(reader.partitions))
        async for run in reader.read({}, await reader.ends()):
            for entry in census.entries(run):
                if only is None or entry.host in only:
                    latest.add(entry)
    census.check(topic)
    return latest.standings, census.unreadable
