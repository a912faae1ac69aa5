"""`spamicity unblock`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from spamicity_cli.undoing import current_model, print_report, read_rules
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.verdicts.corrections import Unblocking, correct


def unblock(
    *,
    overrides: Annotated[Path, Parameter(env_var="SPAMICITY_OVERRIDES")],
    registry: Annotated[str | None, Parameter(env_var="SPAMICITY_REGISTRY")] = None,
    dry_run: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Make the published verdicts agree with the overrides, and list the hosts whose label changes.

    A host whose rule is gone is judged again by the current model, from the input topic.

    Parameters
    ----------
    overrides
        The service's file of allowed and denied hosts.
    registry
        The models' folder or s3:// prefix. It is needed once a rule has been deleted.
    dry_run
        List the hosts, but publish nothing.
    """
    undo = Unblocking(read_rules(overrides))
    current = current_model(Registry(registry)) if registry else None
    work = correct(kafka or KafkaSettings(), topics or TopicSettings(), undo, current, dry_run)
    report = run_with_kafka(work)
    print_report(report, dry_run)
    if report.without_model:
        raise SpamicityError(
            f"{report.without_model:,} hosts keep the verdict of a rule that {overrides} no longer "
            "has: give --registry or set SPAMICITY_REGISTRY, so that the model can judge them"
        )
