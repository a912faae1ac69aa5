"""`spamicity extract`"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

from spamicity.archives.output import json_of
from spamicity.errors import SpamicityError
from spamicity.pages import HostRecord
from spamicity_cli.extract_files import Deliver, ExtractOptions, extract_files, run_extraction
from spamicity_cli.kafka_options import KafkaOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings, check_connection


def extract(
    archive: list[str],
    /,
    *,
    options: ExtractOptions | None = None,
    topic: Annotated[str | None, Parameter(alias="--input-topic")] = None,
    kafka: KafkaOptions = None,
) -> int:
    """Turn web archives into one record a host: JSON Lines on stdout, a file, or Kafka.

    A stopped run resumes when you repeat its command. If an archive is damaged, or if most pages
    cannot be read, the other pages still give records, and the exit status is 1.

    Parameters
    ----------
    archive
        WARC, ARC or WACZ files, folders of them, or files of their paths (.paths or .txt). Each
        may be local, s3:// or https://. Give all of a crawl at once.
    topic
        The topic for --bootstrap. By default SPAMICITY_INPUT_TOPIC or host-features.
    """
    options = options or ExtractOptions()
    if kafka is None and topic is None:
        return extract_files(archive, options=options)
    if options.output:
        raise SpamicityError("records go to --output or to Kafka: drop one of them")
    return run_extraction(archive, options, _to_kafka(kafka or KafkaSettings(), topic))


@contextmanager
def _to_kafka(kafka: KafkaSettings, topic: str | None) -> Iterator[Deliver]:
    # These are slow to load, and --help does not need them.
    from stream.kafka.delivery import Outgoing
    from stream.send import send_records

    name = (TopicSettings() if topic is None else TopicSettings(input_topic=topic)).input_topic

    def message(record: HostRecord) -> Outgoing:
        return record.host.encode(), json_of(record), []

    def send(records: Iterable[HostRecord]) -> None:
        sent = run_with_kafka(send_records(kafka, name, map(message, records)))
        print(f"Records sent to {name}: {sent:,}")

    run_with_kafka(check_connection(kafka))
    yield send
