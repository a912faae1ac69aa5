"""The settings of `lookup`, and the folder of its store."""

import hashlib
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from stream.kafka.connection import EnvironmentSettings, KafkaSettings


class LookupSettings(EnvironmentSettings):
    overrides: Path | None = None
    """A file of allowed and denied hosts, reloaded when it changes."""
    max_age: str = "30d"
    """How long a verdict blocks its host, as 90m, 12h, 30d or 8w."""
    store: Path | None = None
    """The folder that keeps the verdicts between runs; by default one in the user's cache."""
    listen: str = "127.0.0.1"
    """The address to answer on; 0.0.0.0 opens the verdicts to other machines."""


def cache_folder() -> Path:
    """Give our folder in the user's cache, or in the working folder for a user with no home."""
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "spamicity").expanduser()
    except RuntimeError:
        return Path(".cache", "spamicity")


def default_stores(kafka: KafkaSettings, topic: str) -> Iterator[Path]:
    """Yield a folder for each `lookup` that follows this topic on this machine."""
    source = hashlib.sha256(f"{kafka.bootstrap} {topic}".encode()).hexdigest()[:16]
    for number in count(1):
        yield cache_folder() / f"lookup-{source}-{number}"
