"""Create the topics that are missing, or say what to create."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaClient, errors

from spamicity.errors import SpamicityError
from stream.kafka.connection import BrokerUnreachable, KafkaSettings, TopicSettings, deadline
from stream.kafka.wire import admin

TopicConfig = Mapping[str, str]

_HOUR_MS = 3600 * 1000
_DAY_MS = 24 * _HOUR_MS

INPUT_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "delete",
    # Blocks and dead letters last 30 days, and a letter up to a week more, until its segment
    # goes. A replayed record keeps its time, so it needs some days beyond that to be read.
    "retention.ms": str(45 * _DAY_MS),
}
VERDICT_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "compact",
    # Compaction keeps the last verdict written, so give readers time to see one that it raced.
    "min.compaction.lag.ms": str(_HOUR_MS),
    # A tombstone must outlive its host's dead letters, or `replay` would bring the host back.
    "delete.retention.ms": str(30 * _DAY_MS),
}
DEAD_LETTER_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "delete",
    "retention.ms": str(30 * _DAY_MS),
}

DEFAULT_MAX_MESSAGE_BYTES = 1_000_000
"""This is a little under every broker's default."""

_PARTITIONS = 6
_REPLICAS = 3
_SECONDS_BETWEEN_LOOKS = 0.05
_LOOKS_FOR_A_NEW_TOPIC = 5  # Some brokers hear of one a moment after others.

log = logging.getLogger(__name__)


class MissingTopic(SpamicityError):
    """The cluster lacks a topic that we cannot or may not create."""


class TopicRecreated(BrokerUnreachable):
    """A topic was deleted, and perhaps made again, while it was in use. Starting again helps."""


def service_topics(topics: TopicSettings) -> dict[str, TopicConfig]:
    """Return the input, verdict and dead-letter topics, with the settings that each needs."""
    configs = {
        topics.input_topic: INPUT_TOPIC_CONFIG,
        topics.output_topic: VERDICT_TOPIC_CONFIG,
        topics.dead_letter_topic: DEAD_LETTER_TOPIC_CONFIG,
    }
    if len(configs) < 3:
        raise SpamicityError("the input, output and dead-letter topics must have different names")
    return configs


async def ensure_topics(
    kafka: KafkaSettings, wanted: Mapping[str, TopicConfig]
) -> dict[str, admin.TopicInfo]:
    """Create the topics that are missing, and describe them all once they exist."""
    async with admin_client(kafka) as client, deadline(kafka, "create the topics"):
        cluster = await admin.describe(client, wanted)
        missing = {name: config for name, config in wanted.items() if name not in cluster.topics}
        if missing and _is_embedded(cluster):
            await admin.auto_create(client, missing)
        elif missing:
            await _create(client, cluster, missing)
        while len(cluster.topics) < len(wanted):
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            cluster = await admin.describe(client, wanted)
    return cluster.topics


async def describe_topic(
    kafka: KafkaSettings, client: AIOKafkaClient, topic: str
) -> admin.TopicInfo:
    """Describe a topic as it is now, or raise MissingTopic."""
    async with deadline(kafka, f"look up {topic}"):
        for _ in range(_LOOKS_FOR_A_NEW_TOPIC):
            cluster = await admin.describe(client, [topic])
            if topic in cluster.topics:
                return cluster.topics[topic]
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    raise MissingTopic(
        f"Kafka at {kafka.bootstrap} has no topic {topic}, or hides it from this user: "
        "check the name and the ACLs"
    )


async def delete_topics(kafka: KafkaSettings, names: Collection[str]) -> None:
    async with admin_client(kafka) as client, deadline(kafka, f"delete {', '.join(names)}"):
        cluster = await admin.describe(client, names)
        if not _is_embedded(cluster):
            await admin.delete(client, cluster.controller, names)


async def topic_setting(kafka: KafkaSettings, topic: str, name: str) -> str | None:
    """Return one of a topic's settings, or None if we may not ask."""
    async with admin_client(kafka) as client, deadline(kafka, f"read the settings of {topic}"):
        settings = await admin.topic_settings(client, topic, [name])
    return settings[name].value if name in settings else None


async def max_message_bytes(
    kafka: KafkaSettings, topic: str, assumed: int = DEFAULT_MAX_MESSAGE_BYTES
) -> int:
    """Return the size of the largest batch that the topic takes, or `assumed` if we may not ask."""
    return int(await topic_setting(kafka, topic, "max.message.bytes") or assumed)


@asynccontextmanager
async def admin_client(kafka: KafkaSettings) -> AsyncIterator[AIOKafkaClient]:
    """Open a client for the functions of `wire.admin`."""
    client = kafka.new_client(AIOKafkaClient)
    try:
        async with deadline(kafka, "connect"):
            await client.bootstrap()
        yield client
    finally:
        await asyncio.wait([asyncio.create_task(client.close())], timeout=1)


async def _create(
    client: AIOKafkaClient, cluster: admin.Cluster, missing: Mapping[str, TopicConfig]
) -> None:
    fewest = await _fewest_replicas(client, cluster)
    refusals = []
    for name, config in missing.items():
        # A broker that is down can still be given replicas, so the controller decides what fits.
        for replicas in range(max(fewest, _REPLICAS), fewest - 1, -1):
            refusal = await admin.create_topic(
                client, cluster.controller, name, _PARTITIONS, replicas, config
            )
            if not refusal or refusal.error is not errors.InvalidReplicationFactorError:
                break
        else:
            raise BrokerUnreachable(
                f"cannot create {name} with the {fewest} replicas that this cluster is set up for "
                f"({refusal}): start its other brokers"
            )
        if not refusal:
            log.info("topic created", extra={"topic": name, "replicas": replicas})
        elif refusal.error is not errors.TopicAlreadyExistsError:
            settings = ", ".join(f"{key}={value}" for key, value in config.items())
            refusals.append(f"{name} with {settings or 'default settings'} ({refusal})")
    if refusals:
        raise MissingTopic(f"Kafka would not create topics, so create these: {'; '.join(refusals)}")


async def _fewest_replicas(client: AIOKafkaClient, cluster: admin.Cluster) -> int:
    """Find how many replicas the cluster is set up for, though some brokers have yet to start."""
    names = "default.replication.factor", "offsets.topic.replication.factor"
    settings = await admin.broker_settings(client, cluster.controller, names)
    default, for_offsets = (int(settings[n].value) if n in settings else 1 for n in names)
    return max(default, min(for_offsets, _REPLICAS))


def _is_embedded(cluster: admin.Cluster) -> bool:
    """Recognise the embedded broker, which has no controller to manage topics."""
    return cluster.controller not in cluster.brokers
