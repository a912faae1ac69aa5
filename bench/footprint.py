"""The service's start-up time and idle CPU, and two replicas sharing a topic."""

import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress

from cyclopts import run
from prometheus_client.parser import text_string_to_metric_families

from bench import models, services
from bench.timing import print_table, spread, timed
from tests.kafka import clients
from tests.stream.service import wait_for

_IDLE_SECONDS = 10
_RECORDS = 200_000


def main(recipe: str = "default", features: int = 96) -> None:
    registry, source = models.trained(recipe, features), clients.unique("shared")
    command = [sys.executable, "-m", "spamicity_cli", "--help"]
    helps = [timed(lambda: subprocess.check_output(command)).wall for _ in range(7)]
    with services.broker() as bootstrap, services.topics(bootstrap, source), ExitStack() as stack:

        def start(group):
            began = time.perf_counter()
            replica = stack.enter_context(
                services.service("spamicity", registry, bootstrap, source, group)
            )
            wait_for(lambda: _get(replica, "/readyz"))
            return replica, time.perf_counter() - began

        group = stack.enter_context(services.group(bootstrap))
        replicas, starts = zip(start(group), start(group), strict=True)
        time.sleep(5)
        before = replicas[0].cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        idle = (replicas[0].cpu_seconds() - before) / _IDLE_SECONDS
        clients.produce(bootstrap, source, services.json_records(models.table(features), _RECORDS))
        wait_for(lambda: sum(map(_verdict_count, replicas)) >= _RECORDS)
        shares = " and ".join(f"{_verdict_count(replica):,.0f}" for replica in replicas)
    rows = [
        ("`spamicity --help`, s", spread(helps)),
        ("from start to ready, s", spread(starts)),
        ("CPU when idle, of one core", f"{idle:.1%}"),
        (f"verdicts of two replicas, for {_RECORDS:,} records", shares),
    ]
    print_table(("measure", "result"), rows)


def _get(replica: services.Running, path: str) -> str | None:
    with (
        suppress(OSError),
        urllib.request.urlopen(f"http://127.0.0.1:{replica.port}{path}") as page,
    ):
        return page.read().decode()
    return None


def _verdict_count(replica: services.Running) -> float:
    return counter(replica, "spamicity_verdicts_total")


def counter(replica: services.Running, name: str) -> float:
    families = text_string_to_metric_families(_get(replica, "/metrics") or "")
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name)


if __name__ == "__main__":
    run(main)
