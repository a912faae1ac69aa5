"""Change the client inside aiokafka's producer and consumer, and reach what they keep private."""

import asyncio
import random
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.client import ConnectionGroup
from aiokafka.cluster import ClusterMetadata
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata

from stream.kafka.wire.receiving import receive_in_place

# Small questions get a connection of their own, so that they never wait behind a fetch or a quota.
_QUESTIONS = 2


@dataclass
class ClusterStatus:
    """Holds what all the clients of one cluster have seen of it."""

    throttled_until: float = 0.0
    """A quota holds us back until this time of the monotonic clock."""
    throttled_seconds: float = 0.0
    unreachable: set[str] = field(default_factory=set)
    """The last attempt to connect to each of these addresses failed, or has not ended."""

    def note_throttle(self, now: float, seconds: float) -> None:
        until = max(self.throttled_until, now + seconds)
        self.throttled_seconds += until - max(self.throttled_until, now)
        self.throttled_until = until


class _Client(AIOKafkaClient):  # type: ignore[misc]
    """Waits out quotas (KIP-219), notes addresses that fail, and never auto-creates a topic."""

    status: ClusterStatus
    muted_until: dict[tuple[int, int], float]

    async def send(
        self, node_id: int, request: Any, *, group: int = ConnectionGroup.DEFAULT
    ) -> Any:
        # The broker reads nothing from a throttled connection, so a request would only time out.
        pause = self.muted_until.get((node_id, group), 0) - time.monotonic()
        if pause > 0:
            await asyncio.sleep(pause)
        response = await super().send(node_id, request, group=group)
        seconds = getattr(response, "throttle_time_ms", 0) / 1000
        if seconds > 0:
            self.muted_until[node_id, group] = time.monotonic() + seconds
            self.status.note_throttle(time.monotonic(), seconds)
        return response

    async def _get_conn(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        connection = self._conns.get((node_id, group))
        if connection and connection.connected():
            return connection
        broker = self.cluster.broker_metadata(node_id)
        if broker is None:
            self.force_metadata_update()
            return None
        address = address_of(broker.host, broker.port)
        self.status.unreachable.add(address)
        connection = await super()._get_conn(node_id, group=group)
        if connection:
            receive_in_place(connection)
            self.status.unreachable.discard(address)
        return connection

    async def _metadata_update(self, cluster: ClusterMetadata, topics: set[str] | None) -> bool:
        request = MetadataRequest(list(topics) if topics else None, allow_auto_topic_creation=False)
        try:
            response = await ask_any_broker(self, request)
        except errors.KafkaError:
            cluster.failed_update(None)
            return False
        cluster.update_metadata(response)
        return bool(response.brokers)


def adapt(
    owner: AIOKafkaClient | AIOKafkaConsumer | AIOKafkaProducer, status: ClusterStatus
) -> None:
    """Give a new client the behaviour of `_Client`. aiokafka has no hook for this."""
    client = client_of(owner)
    client.__class__ = _Client
    client.status, client.muted_until = status, {}


def client_of(owner: AIOKafkaClient | AIOKafkaConsumer | AIOKafkaProducer) -> AIOKafkaClient:
    """Return the object that holds the connections and the view of the cluster."""
    if isinstance(owner, AIOKafkaClient):
        return owner
    return owner.client if isinstance(owner, AIOKafkaProducer) else owner._client


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def ask_broker(client: AIOKafkaClient, node: int, request: Any) -> Any:
    return await client.send(node, request, group=_QUESTIONS)


async def ask_any_broker(client: AIOKafkaClient, request: Any) -> Any:
    """Try the brokers in turn, and raise the last fault if none answers."""
    fault: Exception = errors.NodeNotReadyError("no broker is known")
    nodes = [broker.nodeId for broker in client.cluster.brokers()]
    for node in random.sample(nodes, len(nodes)):
        try:
            return await ask_broker(client, node, request)
        except errors.KafkaError as error:
            fault = error
    raise fault


async def committed_offsets(
    consumer: AIOKafkaConsumer, places: Collection[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """Fetch the group's commits in one request, with the metadata that `committed` drops."""
    return dict(await consumer._coordinator.fetch_committed_offsets(places))
