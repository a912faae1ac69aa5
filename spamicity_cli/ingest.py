"""`spamicity ingest`"""

import logging
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity_cli.kafka_options import KafkaOptions
from spamicity_cli.stopping import stop_on_signal
from stream.ingest.settings import Config, IngestSettings
from stream.kafka.connection import KafkaSettings
from stream.service.logs import log_as_json

IngestOptions = Annotated[IngestSettings | None, Parameter(name="*", group="Ingest")]
_Port = Annotated[
    int,
    Parameter(
        group="Ingest",
        env_var="SPAMICITY_INGEST_PORT",  # SPAMICITY_PORT is that of `serve`.
        validator=validators.Number(gte=0, lte=65_535),
    ),
]


def ingest(
    *, port: _Port = 9466, settings: IngestOptions = None, kafka: KafkaOptions = None
) -> None:
    """Read crawled pages from Kafka, and keep each host's record up to date for `serve`.

    Parameters
    ----------
    port
        The port for metrics and probes; 0 picks a free one.
    """
    config = Config(settings or IngestSettings(), kafka or KafkaSettings())
    log_as_json(config.ingest.log_level)
    logging.captureWarnings(True)  # The engine's imports warn, and not in JSON.
    stop = stop_on_signal(config.ingest.shutdown_timeout)
    from stream.ingest import running  # So that --help needs no engine.

    running.ingest(config, stop, port)
