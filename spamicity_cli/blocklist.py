"""`spamicity blocklist`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity.errors import SpamicityError
from spamicity.overrides import Overrides, read_overrides
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.timestamps import now_in_ms
from stream.verdicts.blocklist import FORMATS, FormatName, Policy, age_in_milliseconds
from stream.verdicts.guard import update_file
from stream.verdicts.latest import read_latest


def blocklist(
    *,
    format: FormatName = "hosts",
    output: Path | None = None,
    max_age: Annotated[str, Parameter(env_var="SPAMICITY_MAX_AGE")] = "30d",
    overrides: Annotated[Path | None, Parameter(env_var="SPAMICITY_OVERRIDES")] = None,
    max_growth: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 0.5,
    force: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Write the hosts whose latest verdict is spam as filter rules for a crawler.

    Parameters
    ----------
    format
        One host a line, or rules for Nutch's urlfilter-fast or StormCrawler's FastURLFilter.
    output
        A file to replace atomically. Without it the list goes to stdout, and is not guarded.
    max_age
        How long a verdict blocks its host, as 90m, 12h, 30d or 8w.
    overrides
        A file of hosts and domains to allow or deny, whatever their verdicts say.
    max_growth
        The share by which the output file may grow within a week.
    force
        Write the file however much it grows, and drop hosts that vanished from the topic.
    """
    file_format, max_age_ms = FORMATS[format], age_in_milliseconds(max_age)
    rules = read_overrides(overrides) if overrides else Overrides({}, {})
    if output and output.exists() and any(map(output.samefile, rules.files)):
        raise SpamicityError(f"--output would overwrite the overrides in {output}: name another")
    for message in rules.notices:
        notice(message)
    topic = (topics or TopicSettings()).output_topic
    latest, unreadable = run_with_kafka(read_latest(kafka or KafkaSettings(), topic))
    policy = Policy(now_in_ms(), max_age_ms, rules)
    blocked = policy.blocked_hosts(latest.items())
    hosts = file_format.nameable(blocked)
    domains = file_format.domains(policy)
    spam_times = (each.recorded_at for each in latest.values() if each.label == "spam")
    plausible = policy.plausible_times
    misdated = sum(time not in plausible for time in spam_times)
    counts = {
        "Domains blocked": len(domains),
        f"Hosts left out, as {format} rules cannot name a port": len(blocked) - len(hosts),
        "Denied domains of which only the hosts with a verdict are listed": (
            len(policy.denied_domains()) - len(domains)
        ),
        "Spam verdicts that expire wrongly, as they are not dated in milliseconds": misdated,
        "Records passed over, as they are not verdicts": unreadable,
    }

    refusals: list[str] = []
    if output is None:
        sys.stdout.writelines(file_format.text(hosts, policy))
    else:
        hosts, refusals = update_file(output, file_format, latest, policy, max_growth, force)
    notice(f"Hosts blocked: {len(hosts):,}. Hosts in {topic}: {len(latest):,}.")
    for what, count in counts.items():
        if count:
            notice(f"{what}: {count:,}.")
    if refusals:
        raise SpamicityError(f"{output}: " + ". Also, ".join(refusals))
