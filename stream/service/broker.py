"""A session's source and sink on a real Kafka."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from spamicity.verdicts import Reject, Tombstone, Verdict
from stream.kafka.connection import KafkaSettings, deadline
from stream.kafka.delivery import Acknowledgement
from stream.kafka.positions import UNKNOWN_EPOCH, Position, Positions
from stream.kafka.wire.client import committed_offsets
from stream.kafka.wire.fetching import Fetcher
from stream.kafka.wire.records import Corrupt, Records
from stream.service.publisher import Publisher
from stream.service.session import Session

_FETCH_WAIT_MS = 500
_POLL_MS = 1000

log = logging.getLogger(__name__)


class _CommitNote(msgspec.Struct):
    """Says which log an offset belongs to. It is stored as the commit's metadata."""

    topic_id: str | None = None
    leader_epoch: int = UNKNOWN_EPOCH


class KafkaSource(Fetcher):
    """Adds group membership and commits to the fetcher."""

    def __init__(
        self, consumer: AIOKafkaConsumer, kafka: KafkaSettings, topic: str, topic_id: str | None
    ) -> None:
        super().__init__(consumer, topic, _FETCH_WAIT_MS, _report_corrupt)
        self._kafka, self._topic_id = kafka, topic_id

    async def stay_in_group(self, session: Session) -> None:
        self._consumer.subscribe([self._topic], listener=_Listener(self._consumer, session))
        while True:  # The paused consumer gives no records, but raises the group's faults.
            await self._consumer.getmany(timeout_ms=_POLL_MS)

    def partition_count(self) -> int:
        return len(self._consumer.partitions_for_topic(self._topic) or ())

    async def find_starts(self, partitions: Collection[int]) -> Positions:
        places = [TopicPartition(self._topic, number) for number in partitions]
        async with deadline(self._kafka, "find where to start reading"):
            commits = await committed_offsets(self._consumer, places)
            starts = self._positions_in_this_topic(commits)
            unread = [place for place in places if place.partition not in starts]
            beginnings = await self._consumer.beginning_offsets(unread)
        return starts | {place.partition: Position(at) for place, at in beginnings.items()}

    async def commit(self, positions: Positions) -> None:
        commits = {}
        for number, (offset, epoch) in positions.items():
            note = msgspec.json.encode(_CommitNote(self._topic_id, epoch)).decode()
            commits[TopicPartition(self._topic, number)] = OffsetAndMetadata(offset, note)
        async with deadline(self._kafka, "commit offsets"):
            await self._consumer.commit(commits)

    def _positions_in_this_topic(
        self, commits: dict[TopicPartition, OffsetAndMetadata]
    ) -> dict[int, Position]:
        """Leave out the commits that were made in an earlier topic of the same name."""
        positions = {}
        for place, (offset, metadata) in commits.items():
            note = _read_note(metadata)
            if note.topic_id and self._topic_id and note.topic_id != self._topic_id:
                event = "the committed offset is of a deleted topic; reading from the start"
                log.warning(event, extra={"topic": self._topic, "partition": place.partition})
            else:
                positions[place.partition] = Position(offset, note.leader_epoch)
        return positions


@dataclass(frozen=True)
class KafkaSink:
    """Puts a time limit on the publisher and on its acknowledgements."""

    publisher: Publisher
    kafka: KafkaSettings

    async def publish(
        self, records: Records, outcomes: Sequence[Verdict | Reject | Tombstone]
    ) -> list[Acknowledgement]:
        async with deadline(self.kafka, "publish verdicts"):
            return await self.publisher.publish(records, outcomes)

    async def confirm(self, acknowledgements: list[Acknowledgement]) -> None:
        async with deadline(self.kafka, "publish verdicts"):
            await asyncio.gather(*acknowledgements)


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer, session: Session) -> None:
        self._consumer, self._session = consumer, session

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        await self._session.partitions_revoked()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._session.partitions_assigned([place.partition for place in assigned])


def _read_note(metadata: str | None) -> _CommitNote:
    try:
        return msgspec.json.decode(metadata or "", type=_CommitNote)
    except msgspec.DecodeError:  # Another tool set this offset.
        return _CommitNote()


def _report_corrupt(corrupt: Corrupt) -> None:
    log.error("a partition is held up", extra={"error": str(corrupt)})
