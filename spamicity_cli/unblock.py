"""`spamicity unblock`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spamicity.overrides import read_overrides
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.verdicts.corrections import correct, unblocking


def unblock(
    *,
    overrides: Annotated[Path, Parameter(env_var="SPAMICITY_OVERRIDES")],
    dry_run: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Publish a normal verdict for each allowed host that is now spam or suspect, and list them.

    Parameters
    ----------
    overrides
        The service's file of allowed and denied hosts.
    dry_run
        List the hosts, but publish nothing.
    """
    rule, topic = unblocking(read_overrides(overrides)), (topics or TopicSettings()).output_topic
    outcome = run_with_kafka(correct(kafka or KafkaSettings(), topic, rule, dry_run))
    sys.stdout.writelines(f"{host}\n" for host in outcome.hosts)
    notice(f"Hosts {'to unblock' if dry_run else 'unblocked'}: {len(outcome.hosts):,}")
    if not outcome.hosts:
        notice(f"No `allow` rule in {overrides} covers a host that is now spam or suspect.")
