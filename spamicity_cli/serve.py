"""`spamicity serve`"""

from typing import Annotated

from cyclopts import Parameter

from spamicity_cli.kafka_options import KafkaOptions, TopicOptions
from spamicity_cli.stopping import stop_on_signal
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.service import startup
from stream.service.logs import log_as_json
from stream.service.settings import Config, ServeSettings

ServeOptions = Annotated[ServeSettings | None, Parameter(name="*", group="Service")]


def serve(
    *, settings: ServeOptions = None, kafka: KafkaOptions = None, topics: TopicOptions = None
) -> None:
    """Label the host records on a Kafka topic, and follow the registry's current model.

    Every option is also an environment variable: --input-topic is `SPAMICITY_INPUT_TOPIC`.
    """
    config = Config(
        settings or ServeSettings(), kafka or KafkaSettings(), topics or TopicSettings()
    )
    log_as_json(config.serve.log_level)
    startup.serve(config, stop_on_signal(config.serve.shutdown_timeout))
