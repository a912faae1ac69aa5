"""`spamicity replay`"""

from typing import Annotated

from cyclopts import Parameter

from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from spamicity_cli.main import EXIT_FAILED
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.kafka.topics import service_topics
from stream.replay import Fate, replay_dead_letters
from stream.service.settings import ServeSettings

_DEFAULT_GROUP = ServeSettings.model_fields["group"].default
_WORDING: dict[Fate, str] = {
    "replayed": "Replayed",
    "superseded": "Skipped, as the host has a later verdict or tombstone",
    "set_aside": "Skipped, as set aside by `retract`",
    "repeated": "Skipped, as already sent back or copies of another dead letter",
    "foreign": "Skipped, as not from this --input-topic",
    "expired": "Not replayed, as the value was left out and the input topic no longer has it",
    "oversized": "Not replayed, as over the input topic's max.message.bytes",
}


def replay(
    *,
    group: Annotated[str, Parameter(env_var="SPAMICITY_GROUP")] = _DEFAULT_GROUP,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> int:
    """Return new dead letters to the input topic, once each and with their first times.

    Those that fail again become dead letters for the next run. The exit status is 1 if a record
    could not be recovered.

    Parameters
    ----------
    group
        The service's consumer group. This command keeps its place in a group named after it.
    """
    topics = topics or TopicSettings()
    service_topics(topics)
    fates = run_with_kafka(replay_dead_letters(kafka or KafkaSettings(), topics, group))
    for fate, wording in _WORDING.items():
        if fates[fate] or fate == "replayed":
            print(f"{wording}: {fates[fate]:,}")
    return EXIT_FAILED if fates["expired"] or fates["oversized"] else 0
