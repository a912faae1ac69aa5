"""The `score` command writes a verdict for each row of a table."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from spamicity.overrides import read_overrides
from spamicity.registry import Registry
from spamicity.scorer import Scorer
from spamicity.tables.scoring import score_tables
from spamicity_cli.console import notice
from spamicity_cli.main import EXIT_FAILED
from spamicity_cli.options import HostColumnOption, RegistryOption


def score(
    files: list[Path],
    /,
    *,
    registry: RegistryOption,
    model: str | None = None,
    explain: bool = False,
    overrides: Annotated[Path | None, Parameter(env_var="SPAMICITY_OVERRIDES")] = None,
    host_column: HostColumnOption = None,
) -> int:
    """Write a JSON verdict for each row of a table, in input order.

    Rows that cannot be scored are reported with their lines, and make the exit status 1.

    Parameters
    ----------
    files
        CSV, TSV, ARFF, JSON Lines or Parquet files, or folders of them.
    model
        The version to score with, if not the current one.
    explain
        Add to each verdict the features that counted most.
    overrides
        A file of hosts and domains to allow or deny, whatever the model says.
    """
    rules = None if overrides is None else read_overrides(overrides)
    for message in () if rules is None else rules.notices:
        notice(message)
    scorer = Scorer(Registry(registry).load(model), rules, explain="all" if explain else "none")
    encoder = msgspec.json.Encoder()
    scored = failed = 0
    for verdicts, failures in score_tables(files, scorer, notice, host_column):
        sys.stdout.buffer.write(encoder.encode_lines(verdicts))
        scored += len(verdicts)
        for failure in failures:
            notice(str(failure))
            failed += failure.rows
    if failed:
        notice(f"{failed:,} of {scored + failed:,} rows were not scored")
    return EXIT_FAILED if failed else 0
