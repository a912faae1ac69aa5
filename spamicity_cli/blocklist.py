"""`spamicity blocklist`"""

import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity.errors import SpamicityError
from spamicity.overrides import read_overrides
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.verdicts.blocklist import (
    FORMATS,
    FormatName,
    age_in_milliseconds,
    blocked_hosts,
    check_growth,
)
from stream.verdicts.latest import read_latest


def blocklist(
    *,
    format: FormatName = "hosts",
    output: Path | None = None,
    max_age: str = "30d",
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
        A file to replace atomically. Without it the list goes to stdout, and growth is not checked.
    max_age
        How long a verdict blocks its host, as 90m, 12h, 30d or 8w.
    overrides
        A file of hosts and domains to allow or deny, whatever their verdicts say.
    max_growth
        The share by which the output file may grow in one run.
    force
        Write the file however much it grows.
    """
    rules, age = FORMATS[format], age_in_milliseconds(max_age)
    overriding = read_overrides(overrides) if overrides else None
    if overrides and output and output.exists() and output.samefile(overrides):
        raise SpamicityError(f"--output would overwrite the overrides in {output}: name another")
    topic = (topics or TopicSettings()).output_topic
    standings, unreadable = run_with_kafka(read_latest(kafka or KafkaSettings(), topic))
    blocked = blocked_hosts(standings, overriding, round(time.time() * 1000) - age)
    hosts = list(filter(rules.can_name, blocked))

    def is_known(host: str) -> bool:
        return host in standings or bool(overriding and overriding.match(host))

    if output is None:
        sys.stdout.writelines(rules.text(hosts))
    else:
        if not force:
            check_growth(output, rules, hosts, max_growth, is_known)
        rules.write(output, hosts)
    notice(f"Hosts blocked: {len(hosts):,}. Hosts in {topic}: {len(standings):,}.")
    if left_out := len(blocked) - len(hosts):
        notice(f"Hosts left out, as {format} rules cannot name a port: {left_out:,}.")
    if unreadable:
        notice(f"Records passed over, as they are not verdicts: {unreadable:,}.")
