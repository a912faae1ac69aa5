"""Keep the periods whose input records were set aside, in a small topic beside the input topic."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import numpy as np
from aiokafka.errors import UnknownTopicOrPartitionError

from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Int64s
from stream.kafka.connection import KafkaSettings, check_connection, deadline
from stream.kafka.reading import open_topic
from stream.kafka.topics import MissingTopic, admin_client, ensure_topics
from stream.kafka.wire import admin
from stream.kafka.writing import Placed, open_writer
from stream.timestamps import now_in_ms

_TOPIC_CONFIG = {"cleanup.policy": "compact"}


class Period(msgspec.Struct, frozen=True):
    """A range of record times in milliseconds, with both ends included."""

    since: int
    until: int
    is_set_aside: bool = True
    """False takes the records back, after an earlier period set them aside."""

    def covers(self, times: Int64s) -> Bools:
        return (times >= self.since) & (times <= self.until)

    def __str__(self) -> str:
        return f"{_as_text(self.since)} to {_as_text(self.until)}"


def are_set_aside(periods: Sequence[Period], times: Int64s) -> Bools:
    """Mark the times that are set aside. Where periods overlap, the later one decides."""
    marks = np.zeros(len(times), np.bool_)
    for period in periods:
        marks[period.covers(times)] = period.is_set_aside
    return marks


async def read_periods(kafka: KafkaSettings, input_topic: str) -> list[Period]:
    """Read the periods in the order of their writing. The topic exists only after the first."""
    topic = _topic_beside(input_topic)
    try:
        async with open_topic(kafka, topic) as reader:
            runs = [run async for run in reader.read({}, await reader.ends())]
    except MissingTopic:
        await _check_not_hidden(kafka, topic)
        return []
    try:
        values = (record.value for run in runs for record in run if record.value is not None)
        return [msgspec.json.decode(value, type=Period) for value in values]
    except msgspec.DecodeError as error:
        raise SpamicityError(f"{topic} holds a record that is not a period: {error}") from None


async def write_period(kafka: KafkaSettings, input_topic: str, period: Period) -> None:
    topic = _topic_beside(input_topic)
    await ensure_topics(await check_connection(kafka), {topic: _TOPIC_CONFIG})
    message = str(period).encode(), msgspec.json.encode(period)
    async with open_writer(kafka, topic) as writer:
        # One partition keeps the periods in order.
        await writer.write_placed([Placed(0, now_in_ms(), (*message, []))])


async def _check_not_hidden(kafka: KafkaSettings, topic: str) -> None:
    """Raise AccessRefused if an ACL hides the topic, as its periods would then be ignored."""
    kafka = await check_connection(kafka)
    async with admin_client(kafka) as client, deadline(kafka, f"read {topic}"):
        # Any broker says "not authorised" before it says "unknown".
        broker = (await admin.describe(client, [topic])).brokers[0]
        with suppress(UnknownTopicOrPartitionError):
            await admin.end_offsets(client, topic, {0: broker})


def _topic_beside(input_topic: str) -> str:
    return f"{input_topic}.set-aside"


def _as_text(time: int) -> str:
    return datetime.fromtimestamp(time / 1000, UTC).isoformat(timespec="milliseconds")
