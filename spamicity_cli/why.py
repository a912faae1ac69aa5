"""`spamicity why`"""

from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from spamicity.hosts import canonical_host
from spamicity.overrides import Overrides, read_overrides
from spamicity.registry import Registry
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.timestamps import now_in_ms
from stream.verdicts.blocklist import Policy, age_in_milliseconds
from stream.verdicts.explanation import as_text, explain_host
from stream.verdicts.lookup.settings import default_stores


def why(
    host: str,
    /,
    *,
    registry: Annotated[str | None, Parameter(env_var="SPAMICITY_REGISTRY")] = None,
    overrides: Annotated[Path | None, Parameter(env_var="SPAMICITY_OVERRIDES")] = None,
    max_age: Annotated[str, Parameter(env_var="SPAMICITY_MAX_AGE")] = "30d",
    store: Annotated[Path | None, Parameter(env_var="SPAMICITY_STORE")] = None,
    json: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Say whether a host is blocked, and why, in words that can be sent to its owner.

    Parameters
    ----------
    host
        A host name or a URL.
    registry
        The models' folder or s3:// prefix. The reasons come from the model that judged the host.
    overrides
        A file of hosts and domains to allow or deny, whatever their verdicts say.
    max_age
        How long a verdict blocks its host, as 90m, 12h, 30d or 8w.
    store
        The store of a `lookup` on this machine, if it is not the default one. It saves a search.
    json
        Print one JSON object.
    """
    kafka, topics = kafka or KafkaSettings(), topics or TopicSettings()
    rules = read_overrides(overrides) if overrides else Overrides({}, {})
    policy = Policy(now_in_ms(), age_in_milliseconds(max_age), rules)
    store = store or next(default_stores(kafka, topics.output_topic))
    models = Registry(registry) if registry else None
    explanation = run_with_kafka(
        explain_host(canonical_host(host), kafka, topics, models, policy, store)
    )
    print(msgspec.json.encode(explanation).decode() if json else as_text(explanation))
    for message in (*rules.notices, *explanation.notices):
        notice(message)
