"""The `send` command puts a table's rows on Kafka."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity.tables import BadRow, Request
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, run_with_kafka
from spamicity_cli.main import EXIT_FAILED
from spamicity_cli.options import HostColumnOption
from stream.ingest.settings import PAGES_TOPIC_CONFIG, IngestSettings
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.send import (
    Encoding,
    json_encoding,
    packed_encoding,
    page_messages,
    send_records,
    table_records,
)


def send(
    files: list[Path],
    /,
    *,
    topic: Annotated[str | None, Parameter(alias="--input-topic")] = None,
    pages: bool = False,
    packed: bool = False,
    registry: Annotated[str | None, Parameter(env_var="SPAMICITY_REGISTRY")] = None,
    host_column: HostColumnOption = None,
    kafka: KafkaOptions = None,
) -> int:
    """Send a file's rows to Kafka as host records, keyed by canonical host.

    Rows that cannot be sent are reported with their lines, and make the exit status 1.

    Parameters
    ----------
    files
        CSV, TSV, ARFF, JSON Lines or Parquet files, or folders of them.
    topic
        The topic, created if it is missing. By default SPAMICITY_INPUT_TOPIC or host-features.
    pages
        The files hold a page on each line, as {"url": ..., "html": ...}. They go to `ingest`'s
        topic, by default SPAMICITY_PAGES_TOPIC or pages.
    packed
        Send packed float32 records, which are smaller and quicker to score than JSON.
    registry
        The service's registry, where --packed stores the names of the columns.
    """
    if pages:
        topic = (IngestSettings(pages_topic=topic) if topic else IngestSettings()).pages_topic
        sending = send_records(
            kafka or KafkaSettings(), topic, page_messages(files), PAGES_TOPIC_CONFIG
        )
        print(f"Pages sent to {topic}: {run_with_kafka(sending):,}")
        return 0
    topic = (TopicSettings() if topic is None else TopicSettings(input_topic=topic)).input_topic
    failed = 0

    def report(path: Path, row: BadRow) -> None:
        nonlocal failed
        failed += 1
        notice(f"{path}: line {row.line}: {row.cause}")

    request = Request(host_column=host_column)
    records = table_records(files, request, _encoding(packed, registry), report, notice)
    sent = run_with_kafka(send_records(kafka or KafkaSettings(), topic, records))
    print(f"Records sent to {topic}: {sent:,}")
    if failed:
        notice(f"{failed:,} of {sent + failed:,} rows were not sent")
    return EXIT_FAILED if failed else 0


def _encoding(packed: bool, registry: str | None) -> Encoding:
    if not packed:
        return json_encoding
    if not registry:
        raise SpamicityError("--packed needs --registry, where the service finds the column names")
    models = Registry(registry)
    if not models.pointer().current:
        notice(f"{registry} has no current model: check that it is the service's --registry")
    return packed_encoding(models)
