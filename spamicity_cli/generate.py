"""`spamicity generate`"""

import csv
import sys
from typing import Annotated

from cyclopts import Parameter, validators

from trainer.data.synthetic import synthetic_hosts


def generate(
    *,
    hosts: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000_000))] = 5000,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
) -> None:
    """Write a CSV table of synthetic labelled hosts to stdout, to try the other commands on.

    Parameters
    ----------
    hosts
        How many.
    seed
        Each seed gives other hosts.
    """
    table = synthetic_hosts(hosts, seed)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["host", *table.names, "class"])
    for host, row, is_spam in zip(table.hosts or (), table.features, table.is_spam, strict=True):
        writer.writerow([host, *row, "spam" if is_spam else "normal"])
