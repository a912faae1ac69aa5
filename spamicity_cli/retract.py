"""`spamicity retract`"""

import sys

from spamicity.errors import SpamicityError
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.verdicts.corrections import correct, retracting

_VERSIONS_TO_SUGGEST = 5


def retract(
    versions: list[str],
    /,
    *,
    dry_run: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Publish a tombstone for each host whose latest verdict is these models' spam, and list them.

    Roll the model back first, or the service goes on publishing its verdicts.

    Parameters
    ----------
    versions
        Each model's full version, as `spamicity models rollback` prints them.
    dry_run
        List the hosts, but publish nothing.
    """
    topic = (topics or TopicSettings()).output_topic
    rule = retracting(set(versions))
    outcome = run_with_kafka(correct(kafka or KafkaSettings(), topic, rule, dry_run))
    unknown = [version for version in versions if version not in outcome.models]
    cause = f"no verdict in {topic} names the model {' or '.join(map(repr, unknown))}"
    if unknown == versions:
        newest = sorted(outcome.models, reverse=True)[:_VERSIONS_TO_SUGGEST]
        raise SpamicityError(f"{cause}: check it against {newest}")
    if unknown:
        notice(f"Caution: {cause}.")
    sys.stdout.writelines(f"{host}\n" for host in outcome.hosts)
    notice(f"Spam verdicts {'to retract' if dry_run else 'retracted'}: {len(outcome.hosts):,}")
