"""Describe, create and configure topics."""

import base64
import struct
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from stream.kafka.wire.client import ask_any_broker, ask_broker
from stream.kafka.wire.requests import NO_TOPIC_ID, IncrementalAlterConfigsRequest, TopicIdsRequest

_TOPIC, _BROKER = 2, 4
_SET_ON_THE_TOPIC = 1
_SET = 0
_AS_A_CONSUMER, _READ_COMMITTED, _LATEST = -1, 1, -1
_TIMEOUT_MS = 30_000


class TopicInfo(NamedTuple):
    id: str | None
    """A topic that is made again gets another. Brokers before Kafka 2.8 have none."""
    leaders: dict[int, int]
    """These are by partition."""
    replicas: int


class Cluster(NamedTuple):
    brokers: list[int]
    """These are the brokers that are up."""
    controller: int
    topics: dict[str, TopicInfo]
    """These are the topics that were asked for, exist, and are not hidden from us."""


class Setting(NamedTuple):
    value: str
    is_inherited: bool
    """It comes from the broker's defaults, so nobody chose it for this topic."""


class Refusal(NamedTuple):
    error: type[errors.BrokerResponseError]
    reason: str | None

    def __str__(self) -> str:
        return f"{self.error.__name__}: {self.reason}" if self.reason else self.error.__name__


async def describe(client: AIOKafkaClient, names: Collection[str]) -> Cluster:
    try:
        request = TopicIdsRequest([(NO_TOPIC_ID, name) for name in names], False, False, False)
        response = await ask_any_broker(client, request)
        rows = [(name, id, partitions) for _, name, id, _, partitions, _ in response.topics]
        replicas_at = 4  # This version puts the leader epoch before them.
    except errors.IncompatibleBrokerVersion:
        response = await ask_any_broker(client, MetadataRequest(list(names), False))
        rows = [(name, NO_TOPIC_ID, partitions) for _, name, _, partitions in response.topics]
        replicas_at = 3
    topics = {}
    for name, id, partitions in rows:
        leaders = {number: leader for _, number, leader, *_ in partitions}
        if leaders:
            replicas = min(len(partition[replicas_at]) for partition in partitions)
            topics[name] = TopicInfo(_as_text(id), leaders, replicas)
    return Cluster([broker[0] for broker in response.brokers], response.controller_id, topics)


async def end_offsets(
    client: AIOKafkaClient, topic: str, leaders: Mapping[int, int]
) -> dict[int, int]:
    """Ask these partitions' leaders where the committed records end. Any fault raises."""
    ends = {}
    for leader in set(leaders.values()):
        wanted = [(number, _LATEST) for number in leaders if leaders[number] == leader]
        request = OffsetRequest(_AS_A_CONSUMER, _READ_COMMITTED, [(topic, wanted)])
        [(_, answers)] = (await ask_broker(client, leader, request)).topics
        for number, code, _, offset in answers:
            if code:
                raise errors.for_code(code)(topic)
            ends[number] = offset
    return ends


async def topic_settings(
    client: AIOKafkaClient, topic: str, names: Collection[str]
) -> dict[str, Setting]:
    """Return these settings of a topic, or none if the broker will not tell us."""
    request = DescribeConfigsRequest([(_TOPIC, topic, list(names))])
    try:
        return _settings_in(await ask_any_broker(client, request))
    except errors.IncompatibleBrokerVersion:
        return {}


async def broker_settings(
    client: AIOKafkaClient, broker: int, names: Collection[str]
) -> dict[str, Setting]:
    """Return these settings of a broker, or none if it will not tell us."""
    request = DescribeConfigsRequest([(_BROKER, str(broker), list(names))])
    return _settings_in(await client.send(broker, request))


async def change_settings(
    client: AIOKafkaClient, topic: str, values: Mapping[str, str]
) -> Refusal | None:
    changes = [(name, _SET, value) for name, value in values.items()]
    request = IncrementalAlterConfigsRequest([(_TOPIC, topic, changes)], False)
    try:
        [(code, reason, *_)] = (await ask_any_broker(client, request)).results
    except errors.IncompatibleBrokerVersion:
        return Refusal(errors.UnsupportedVersionError, None)
    return Refusal(errors.for_code(code), reason) if code else None


async def create_topic(
    client: AIOKafkaClient,
    controller: int,
    name: str,
    partitions: int,
    replicas: int,
    settings: Mapping[str, str],
) -> Refusal | None:
    topic: tuple[Any, ...] = name, partitions, replicas, [], list(settings.items())
    response = await client.send(controller, CreateTopicsRequest([topic], _TIMEOUT_MS, False))
    [(_, code, reason)] = response.topic_errors
    return Refusal(errors.for_code(code), reason) if code else None


async def auto_create(client: AIOKafkaClient, names: Collection[str]) -> None:
    """Let the broker make these topics as it likes. The embedded broker knows no other way."""
    await ask_any_broker(client, MetadataRequest(list(names), True))


async def delete(client: AIOKafkaClient, controller: int, names: Collection[str]) -> None:
    await client.send(controller, DeleteTopicsRequest(list(names), _TIMEOUT_MS))


def _settings_in(response: Any) -> dict[str, Setting]:
    [(*_, entries)] = response.resources
    return {
        name: Setting(value, source != _SET_ON_THE_TOPIC)
        for name, value, _, source, *_ in entries
        if value is not None
    }


def _as_text(topic_id: tuple[int, int]) -> str | None:
    """Write an id as Kafka's own tools show it."""
    if topic_id == NO_TOPIC_ID:
        return None
    return base64.urlsafe_b64encode(struct.pack(">qq", *topic_id)).decode().rstrip("=")
