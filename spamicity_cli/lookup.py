"""`spamicity lookup`"""

import signal
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity_cli.kafka_options import KafkaOptions, TopicOptions
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.service.logs import log_as_json
from stream.verdicts.lookup.server import serve_lookups
from stream.verdicts.lookup.settings import LookupSettings

LookupOptions = Annotated[LookupSettings | None, Parameter(name="*", group="Lookup")]
_Port = Annotated[
    int,
    Parameter(
        group="Lookup",
        env_var="SPAMICITY_LOOKUP_PORT",  # SPAMICITY_PORT is that of `serve`.
        validator=validators.Number(gte=0, lte=65_535),
    ),
]


def lookup(
    *,
    port: _Port = 9465,
    settings: LookupOptions = None,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Follow the verdict topic, and answer over HTTP whether a host is blocked.

    Parameters
    ----------
    port
        The port to answer on; 0 picks a free one.
    """
    log_as_json("info")
    # uvicorn raises a signal again once it has stopped, which would skip closing the store.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    topic = (topics or TopicSettings()).output_topic
    serve_lookups(settings or LookupSettings(), port, kafka or KafkaSettings(), topic)
