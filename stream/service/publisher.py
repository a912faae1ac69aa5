"""Write a batch's outcomes: verdicts and tombstones to one topic, dead letters to another."""

from collections.abc import Sequence

import msgspec
from aiokafka import AIOKafkaProducer

from spamicity.verdicts import Reject, Tombstone, Verdict
from stream.dead_letters import dead_letter
from stream.kafka.connection import TopicSettings
from stream.kafka.delivery import Acknowledgement, Outgoing, send_keyed
from stream.kafka.wire.records import Records
from stream.verdicts.format import tombstone

_encode = msgspec.json.Encoder().encode


class Publisher:
    def __init__(
        self, producer: AIOKafkaProducer, topics: TopicSettings, max_letter_bytes: int
    ) -> None:
        self._producer = producer
        self._topics = topics
        self._max_letter_bytes = max_letter_bytes

    async def publish(
        self, records: Records, outcomes: Sequence[Verdict | Reject | Tombstone]
    ) -> list[Acknowledgement]:
        """Queue the outcomes. Nothing is safe until every returned future has succeeded."""
        verdicts: list[Outgoing] = []
        dead_letters: list[Outgoing] = []
        no_headers: list[tuple[str, bytes | None]] = []
        for row, outcome in enumerate(outcomes):
            if isinstance(outcome, Verdict):
                verdicts.append((outcome.host.encode(), _encode(outcome), no_headers))
            elif isinstance(outcome, Tombstone):
                verdicts.append(tombstone(outcome.host, int(records.timestamps[row])))
            else:
                [record] = records[row : row + 1]
                dead_letters.append(dead_letter(record, outcome, self._max_letter_bytes))
        return [
            *await send_keyed(self._producer, self._topics.output_topic, verdicts),
            *await send_keyed(self._producer, self._topics.dead_letter_topic, dead_letters),
        ]
