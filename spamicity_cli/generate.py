"""Write a table of synthetic hosts: `spamicity generate`."""

import csv
import sys
from typing import Annotated

from cyclopts import Parameter, validators

from trainer.data.synthetic import synthetic_hosts


def generate(
    *,
    hosts: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000_000))] = 5000,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    terms: bool = False,
) -> None:
    """Write a CSV table of synthetic labelled hosts to stdout, to try the other commands on.

    Parameters
    ----------
    hosts
        How many.
    seed
        Each seed gives other hosts.
    terms
        Add a column of made-up words and linked domains.
    """
    table = synthetic_hosts(hosts, seed, terms=terms)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["host", *table.names, *(["terms"] if terms else []), "class"])
    for row, host in enumerate(table.hosts or ()):
        texts = [table.terms[row].decode()] if table.terms else []
        label = "spam" if table.is_spam[row] else "normal"
        writer.writerow([host, *table.features[row], *texts, label])
