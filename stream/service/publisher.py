"""Write a batch's outcomes: verdicts and tombstones to one topic, dead letters to another."""

from collections.abc import Sequence

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer

from spamicity.verdicts import Reject, Tombstone, Verdict
from stream.dead_letters import dead_letter
from stream.kafka.connection import TopicSettings
from stream.kafka.delivery import Acknowledgement, Outgoing, send_keyed, send_plain
from stream.kafka.wire.records import Records
from stream.verdicts.format import tombstone, verdict_messages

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
        verdicts = [outcome for outcome in outcomes if type(outcome) is Verdict]
        others = {}
        if len(verdicts) < len(outcomes):
            others = {row: each for row, each in enumerate(outcomes) if type(each) is not Verdict}
        rejects = {row: each for row, each in others.items() if isinstance(each, Reject)}
        topic = self._topics.output_topic
        if len(rejects) == len(others):
            sent = await send_plain(self._producer, topic, verdict_messages(verdicts))
        else:
            sent = await send_keyed(self._producer, topic, _with_tombstones(records, outcomes))
        if rejects:
            pairs = zip(records[np.array(list(rejects))], rejects.values(), strict=True)
            letters = [dead_letter(*pair, self._max_letter_bytes) for pair in pairs]
            sent += await send_keyed(self._producer, self._topics.dead_letter_topic, letters)
        return sent


def _with_tombstones(
    records: Records, outcomes: Sequence[Verdict | Reject | Tombstone]
) -> list[Outgoing]:
    """Encode the verdicts and tombstones, which must keep their order."""
    messages: list[Outgoing] = []
    for outcome, observed_at in zip(outcomes, records.timestamps.tolist(), strict=True):
        if isinstance(outcome, Verdict):
            messages.append((outcome.host.encode(), _encode(outcome), []))
        elif isinstance(outcome, Tombstone):
            messages.append(tombstone(outcome.host, observed_at))
    return messages
