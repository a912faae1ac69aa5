"""The settings of `ingest`, and the topics that it uses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings, TopicName
from stream.kafka.topics import DEAD_LETTER_TOPIC_CONFIG, INPUT_TOPIC_CONFIG, TopicConfig
from stream.service.settings import ReplicaSettings

_HOUR_MS = 3600 * 1000
_WEEK_MS = 7 * 24 * _HOUR_MS
_LARGE_MESSAGES = {"max.message.bytes": str(16 << 20)}  # Kafka's own limit of 1 MB refuses pages.

PAGES_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "delete",
    "retention.ms": str(_WEEK_MS),
    **_LARGE_MESSAGES,
}
_SUMMARIES_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "delete",
    "retention.ms": str(_WEEK_MS),
    # Records take their time from here, so it must grow with the offset whatever a clock says.
    "message.timestamp.type": "LogAppendTime",
}
_STATE_TOPIC_CONFIG: TopicConfig = {
    "cleanup.policy": "compact",
    # Recovery skips a state that was never committed, and then needs the one before it.
    "min.compaction.lag.ms": str(_HOUR_MS),
    "segment.bytes": str(128 << 20),  # The newest segment is never compacted.
}


class IngestSettings(ReplicaSettings):
    pages_topic: TopicName = "pages"
    """The topic of crawled pages. Its dead letters go to this name plus `.dead`."""
    input_topic: TopicName = "host-features"
    """The topic of host records, which `serve` reads."""
    group: Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,200}$")] = "spamicity"
    """Replicas share the consumer group of this name plus `.ingest`."""
    state_folder: Path | None = None
    """The folder for a local copy of the hosts' state; by default one in the user's cache."""
    forget_after_days: Annotated[float, Field(ge=1e-5, le=36_500)] = 90
    """Days to remember a host that gets no pages. Keep it above the age at which blocks end."""
    session_timeout: Annotated[float, Field(ge=1, le=300)] = 6
    """Seconds of silence after which the group gives this replica's partitions to others."""


@dataclass(frozen=True)
class Config:
    ingest: IngestSettings
    kafka: KafkaSettings

    @property
    def group(self) -> str:
        return f"{self.ingest.group}.ingest"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.ingest.pages_topic}.dead"

    @property
    def summaries_topic(self) -> str:
        return f"{self.group}.summaries"

    @property
    def state_topic(self) -> str:
        return f"{self.group}.state"

    def topics(self) -> dict[str, TopicConfig]:
        """Return every topic, with the settings that it needs."""
        configs = {
            self.ingest.pages_topic: PAGES_TOPIC_CONFIG,
            self.dead_letter_topic: {**DEAD_LETTER_TOPIC_CONFIG, **_LARGE_MESSAGES},
            self.summaries_topic: _SUMMARIES_TOPIC_CONFIG,
            self.state_topic: _STATE_TOPIC_CONFIG,
            self.ingest.input_topic: INPUT_TOPIC_CONFIG,
        }
        if len(configs) < 5:
            raise SpamicityError("--pages-topic and --input-topic must each have a name of its own")
        return configs
