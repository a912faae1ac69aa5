"""Requests that aiokafka lacks, as given at https://kafka.apache.org/44/design/protocol/."""

from typing import Any

from aiokafka.errors import IncompatibleBrokerVersion
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

_TEXT, _COMPACT_TEXT = String("utf-8"), CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
NO_TOPIC_ID = (0, 0)


class _OneVersionRequest(RequestStruct):  # type: ignore[misc]
    """Has a single version, so there is nothing to negotiate with the broker."""

    API_KEY = API_VERSION = -1
    RESPONSE_TYPE: Any = None

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        lowest, highest = versions.get(self.API_KEY, (0, -1))
        if not lowest <= self.API_VERSION <= highest:
            raise IncompatibleBrokerVersion(type(self).__name__)
        return self


class _OffsetForLeaderEpochResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 2
    _PARTITIONS = Array(
        ("error_code", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end_offset", Int64)
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", Array(("topic", _TEXT), ("partitions", _PARTITIONS))),
    )


class OffsetForLeaderEpochRequest(_OneVersionRequest):
    """Asks where a leader epoch ends in the leader's log. It needs Kafka 2.1."""

    API_KEY, API_VERSION = 23, 2
    RESPONSE_TYPE = _OffsetForLeaderEpochResponse
    _PARTITIONS = Array(
        ("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32)
    )
    SCHEMA = Schema(("topics", Array(("topic", _TEXT), ("partitions", _PARTITIONS))))


class _TopicIdsResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _BROKERS = CompactArray(
        ("node_id", Int32),
        ("host", _COMPACT_TEXT),
        ("port", Int32),
        ("rack", _COMPACT_TEXT),
        tagged_fields=(),
    )
    _PARTITIONS = CompactArray(
        ("error_code", Int16),
        ("partition", Int32),
        ("leader", Int32),
        ("leader_epoch", Int32),
        ("replicas", CompactArray(Int32)),
        ("in_sync_replicas", CompactArray(Int32)),
        ("offline_replicas", CompactArray(Int32)),
        tagged_fields=(),
    )
    _TOPICS = CompactArray(
        ("error_code", Int16),
        ("name", _COMPACT_TEXT),
        ("topic_id", _UUID),
        ("is_internal", Boolean),
        ("partitions", _PARTITIONS),
        ("authorized_operations", Int32),
        tagged_fields=(),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _COMPACT_TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("authorized_operations", Int32),
        tagged_fields=(),
    )


class TopicIdsRequest(_OneVersionRequest):
    """Is the first version of Metadata whose answer has topic ids. It needs Kafka 2.8."""

    API_KEY, API_VERSION = 3, 10
    RESPONSE_TYPE = _TopicIdsResponse
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _UUID), ("name", _COMPACT_TEXT), tagged_fields=())),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        tagged_fields=(),
    )


class _IncrementalAlterConfigsResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 44, 0
    _RESULTS = Array(
        ("error_code", Int16), ("error_message", _TEXT), ("type", Int8), ("name", _TEXT)
    )
    SCHEMA = Schema(("throttle_time_ms", Int32), ("results", _RESULTS))


class IncrementalAlterConfigsRequest(_OneVersionRequest):
    """Changes some settings and keeps the rest, which AlterConfigs would reset. It needs 2.3."""

    API_KEY, API_VERSION = 44, 0
    RESPONSE_TYPE = _IncrementalAlterConfigsResponse
    _CHANGES = Array(("name", _TEXT), ("operation", Int8), ("value", _TEXT))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", _TEXT), ("changes", _CHANGES))),
        ("validate_only", Boolean),
    )
