"""Define the service's own settings. Those it shares with other commands are in `connection`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from stream.kafka.connection import EnvironmentSettings, KafkaSettings, TopicSettings


class ReplicaSettings(EnvironmentSettings):
    """What `serve` and `ingest` have in common."""

    listen: str = "127.0.0.1"
    """The address for metrics and probes; 0.0.0.0 opens them to other machines."""
    shutdown_timeout: Annotated[float, Field(gt=0)] = 20
    """Seconds allowed, after SIGTERM, to finish and commit."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe log lines to write."""


class ServeSettings(ReplicaSettings):
    registry: str | None = None
    """The model registry: a folder or an s3:// prefix."""
    group: Annotated[str, Field(min_length=1)] = "spamicity"
    """The consumer group that replicas share."""
    port: Annotated[int, Field(ge=0, le=65_535)] = 9464
    """The port for metrics and probes; 0 picks a free one."""
    overrides: Path | None = None
    """A file of allowed and denied hosts, reloaded when it changes."""
    explain: bool = False
    """Add the top features to each spam verdict."""
    session_timeout: Annotated[float, Field(ge=1, le=1800)] = 15
    """Seconds of silence after which the group gives this replica's partitions to others."""


@dataclass(frozen=True)
class Config:
    serve: ServeSettings
    kafka: KafkaSettings
    topics: TopicSettings
