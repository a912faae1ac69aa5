"""Score a file of any size, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spamicity.columns import name_key
from spamicity.errors import SpamicityError, listed
from spamicity.model import Model
from spamicity.scorer import Scorer
from spamicity.tables.formats import naming, read_chunks
from spamicity.tables.json_lines import RecordLines
from spamicity.tables.roles import Request
from spamicity.tables.rows import Notice, RowReader, Rows
from spamicity.verdicts import Reject, Verdict

# These come of scoring the wrong file, when a message for each row would only bury the cause.
_SAID_ONCE = ("missing_features", "wrong_feature_set")


@dataclass(frozen=True, order=True)
class Failure:
    """A row that was not scored, or a run of rows that do not suit the model in the same way."""

    first_line: int
    last_line: int
    cause: str
    repeats: bool = False
    rows: int = 1

    def __str__(self) -> str:
        if self.rows == 1:
            return f"line {self.first_line}: {self.cause}"
        return f"lines {self.first_line} to {self.last_line}: {self.cause}"


def score_file(
    path: Path, scorer: Scorer, notice: Notice
) -> Iterator[tuple[list[Verdict], list[Failure]]]:
    """Verdicts and failures, each in the file's order."""
    failures: list[Failure] = []
    for chunk in _chunks(path, scorer, notice):
        verdicts, new_failures = _score_chunk(chunk, scorer)
        for failure in new_failures:
            if failures and _continues(failures[-1], failure):
                run = failures.pop()
                failure = replace(run, last_line=failure.last_line, rows=run.rows + 1)
            failures.append(failure)
        # A run is held back, as the next chunk may go on with it.
        finished = len(failures) - (bool(failures) and failures[-1].repeats)
        yield verdicts, failures[:finished]
        del failures[:finished]
    yield [], failures


def _chunks(path: Path, scorer: Scorer, notice: Notice) -> Iterator[Rows | RecordLines]:
    """JSON records reach the scorer as bytes, as in the service, so the two cannot disagree."""
    reader = RowReader(finds_text=False)
    with naming(path):
        for index, chunk in enumerate(read_chunks(path, Request(scorer.model.used_features))):
            if isinstance(chunk, RecordLines):
                yield chunk
                continue
            if index == 0:
                names = tuple(chunk.columns.features)
                _check_columns(names, scorer)
                if scorer.overrides is not None and "host" not in chunk.columns.roles:
                    raise SpamicityError("no column is named host, and overrides go by host name")
                if warning := lacking_columns(names, scorer.model):
                    notice(f"{path}: {warning}")
            yield from reader.rows(chunk)


def _check_columns(names: tuple[str, ...], scorer: Scorer) -> None:
    """Stop at once if even a row with every cell filled would be rejected."""
    feature_set = scorer.model.manifest.feature_set
    [outcome] = scorer.score_table(names, np.zeros((1, len(names))), ["probe"], None, feature_set)
    if isinstance(outcome, Reject):
        raise SpamicityError(
            f"the file lacks the model's columns ({outcome.detail}): "
            "columns are matched by name, so check the header and the registry"
        )


def lacking_columns(names: tuple[str, ...], model: Model) -> str | None:
    """One misspelt name would otherwise turn all spam into suspects, and nothing would say why."""
    given = set(map(name_key, names))
    lacking = [name for name in model.used_features if name_key(name) not in given]
    if not lacking:
        return None
    can_block = set(lacking) <= set(model.manifest.features_with_gaps)
    effect = "they count as missing values" if can_block else "the model will label no host spam"
    return f"lacks the model's columns {listed(lacking)}, so {effect}: check the header"


def _score_chunk(chunk: Rows | RecordLines, scorer: Scorer) -> tuple[list[Verdict], list[Failure]]:
    if isinstance(chunk, RecordLines):
        outcomes, failures = scorer.score(chunk.records), []
    else:
        outcomes = scorer.score_table(
            chunk.names, chunk.features, chunk.hosts, chunk.ids, chunk.feature_set
        )
        failures = [Failure(line, line, cause) for line, cause in chunk.bad]
    verdicts = [outcome for outcome in outcomes if type(outcome) is Verdict]
    if len(verdicts) < len(outcomes):
        failures += [
            Failure(line, line, outcome.detail, repeats=outcome.reason in _SAID_ONCE)
            for line, outcome in zip(chunk.lines, outcomes, strict=True)
            if isinstance(outcome, Reject)
        ]
    return verdicts, sorted(failures)


def _continues(run: Failure, failure: Failure) -> bool:
    return run.repeats and (run.cause, run.last_line + 1) == (failure.cause, failure.first_line)
